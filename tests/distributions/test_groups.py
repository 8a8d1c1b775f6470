"""Fits by group equal separate fits, and a group with no estimate stops no other."""

import numpy as np
import pandas as pd
import pytest
from distributions.samples import MODELS, draw, options

import priorfit as pf


def assert_equal_to_separate_fits(name, y, by, rows=None, **settings):
    rows = rows or {}
    together = pf.fit(name, y, by=by, **rows, **settings)
    for group in together.params.index:
        own = {option: values[by == group] for option, values in rows.items()}
        if reason := together.reasons[group]:
            assert together.params.loc[group].isna().all()
            with pytest.raises(pf.NoEstimateError, match=reason):
                pf.fit(name, y[by == group], **own, **settings)
            continue
        alone = pf.fit(name, y[by == group], **own, **settings)
        np.testing.assert_allclose(together.params.loc[group], alone.params, rtol=1e-6)
        np.testing.assert_allclose(together.cov.loc[group], alone.cov, rtol=1e-3, atol=1e-9)
        np.testing.assert_allclose(together.mle.loc[group], alone.mle, rtol=1e-6)
        assert together.loglik[group] == pytest.approx(alone.loglik)
    return together


BY = np.random.default_rng(0).permutation(np.repeat([40, -3, 7, 8], [41, 25, 33, 1]))


@pytest.mark.parametrize("name", MODELS)
def test_weighted_groups(name):
    assert_equal_to_separate_fits(name, draw(name, 100), BY, {"weights": 1.0 + np.arange(100) % 3}, **options(name))


@pytest.mark.parametrize("name", ["weibull", "gamma", "poisson", "exponential", "negative_binomial"])
def test_censored_groups(name):
    y = draw(name, 100) + 1
    assert_equal_to_separate_fits(name, y, BY, {"censored": (y > 7) | (BY == 7)})


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("poisson", pf.Gamma(2, 1)),
        ("gamma", {"shape": pf.LogNormal(1, 0.5)}),
        ("normal", {"mu": pf.Laplace(2.5, 0.15), "sigma": pf.InverseGamma(3, 4)}),
        ("uniform", {"high": pf.Normal(8, 0.4)}),
    ],
)
def test_groups_under_a_prior(name, prior):
    assert_equal_to_separate_fits(name, draw(name, 100), BY, prior=prior)


def test_categorical_groups():
    y = np.random.default_rng(1).choice(list("abc"), 100)
    fit = assert_equal_to_separate_fits("categorical", y, BY, levels=list("abc"), prior=pf.Dirichlet(2))
    assert fit.posterior[8] == pf.fit("categorical", y[BY == 8], levels=list("abc"), prior=pf.Dirichlet(2)).posterior


def test_the_table_gives_each_failed_group_its_reason():
    by = pd.Series(list("aaabbcd"), name="site")
    fit = pf.fit("exponential", [1, 2, 3, 0, 0, 4, None], by=by)
    table = fit.table()
    assert (table.index.name, list(table.index), list(table["n"])) == ("site", list("abcd"), [3, 2, 1, 0])
    assert list(table["estimate"]) == pytest.approx([0.5, np.nan, 0.25, np.nan], nan_ok=True)
    assert [bool(reason) for reason in table["reason"]] == [False, True, False, True]
    assert "No estimate in 2 groups: b and d" in fit.notes[-1]
    assert table["reason"]["d"] in fit.summary()
    assert fit.quantile(0.5)["c"] == pytest.approx(4 * np.log(2))
    assert fit.check_grid().max_difference < 1e-6


@pytest.mark.parametrize(
    "labels", [[10**15, -5], [2.5, 1.0], [True, False], pd.to_datetime(["2024-03-01", "2023-01-01"]).tolist()]
)
def test_labels_keep_their_kind_and_are_sorted(labels):
    fit = pf.fit("poisson", [1, 3, 8], by=pd.Series([labels[0], labels[0], labels[1]]))
    assert list(fit.params["rate"].items()) == [(labels[1], 8), (labels[0], 2)]


def test_thousands_of_groups():
    generator = np.random.default_rng(2)
    y, by = generator.weibull(2, 60_000), generator.permutation(np.arange(60_000) % 3000)
    fit = pf.fit("weibull", y, by=by)
    shape, scale = fit.params.to_numpy()[by].T
    z = shape * np.log(y / scale)
    assert np.abs(np.bincount(by, np.exp(z) - 1)).max() < 1e-9
    assert np.abs(np.bincount(by, 1 + z - z * np.exp(z))).max() < 1e-9
    assert "The first 60 of 6,000 rows" in fit.summary()
