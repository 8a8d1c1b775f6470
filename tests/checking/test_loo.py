"""Leave-one-out against real refits, made through the public call."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression.builders import FAMILIES, sample
from scipy import stats

import priorfit as pf

FORMULA = "y ~ x + z + g"


def refitted(formula, data, family="gaussian", rows=None, **options):
    """Each row's prediction by a fit to the others."""
    return np.array(
        [
            pf.glm(formula, data.drop(index=row), family, **options).predict(data.loc[[row]])[0]
            for row in (data.index if rows is None else rows)
        ]
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": pf.Normal(0.1, 0.05), "known": {"sigma": 0.2}},
        {"prior": {("x", "z"): pf.MultivariateNormal([0, 0], [[0.01, 0.005], [0.005, 0.02]])}, "known": {"sigma": 0.2}},
        {"precision": "u", "offset": "k"},
    ],
)
def test_a_gaussian_model_is_exact(options):
    data = sample(rows=25)
    loo, expected = pf.glm(FORMULA, data, **options).loo(), refitted(FORMULA, data, **options)
    squares = (data.y - expected) ** 2 * (data.u if "precision" in options else 1)
    assert_allclose(loo.pointwise["prediction"], expected, rtol=1e-9, atol=1e-10)
    assert loo.risk == pytest.approx(squares.mean(), rel=1e-9)
    assert set(loo.pointwise["method"]) == {"exact"}


@pytest.mark.parametrize(
    ("family", "link"),
    [*((family, None) for family in FAMILIES[1:]), ("bernoulli", "cloglog"), ("gamma", "inverse"), ("gaussian", "log")],
)
def test_every_family_agrees_with_refits(family, link):
    data = sample(family, link, rows=80)
    known = {"theta": 1.5} if family == "negative_binomial" else None
    table = pf.glm(FORMULA, data, family, link=link, known=known).loo().pointwise
    rows = [*table["leverage"].nlargest(6).index, *table["deviance"].nlargest(4).index, *range(5)]
    assert_allclose(table["prediction"][rows], refitted(FORMULA, data, family, rows, link=link, known=known), rtol=4e-3)


def test_scores_are_log_densities_of_the_held_out_predictions():
    data = sample("poisson", rows=60)
    loo = pf.glm(FORMULA, data, "poisson", exposure="u").loo()
    scores = stats.poisson.logpmf(data.y, loo.pointwise["prediction"])
    assert_allclose(loo.pointwise["loglik"], scores)
    assert (loo.loglik, loo.se) == pytest.approx((scores.sum(), scores.std(ddof=1) * 60**0.5))

    data = sample(rows=60)
    loo = pf.glm(FORMULA, data).loo()
    assert loo.loglik == pytest.approx(stats.norm.logpdf(data.y, loo.pointwise["prediction"], loo.risk**0.5).sum() - 1)


def test_a_row_of_high_leverage_is_refitted():
    data = sample("poisson", rows=40)
    data.loc[7, ["x", "y"]] = 9.0, 30
    row = pf.glm(FORMULA, data, "poisson").loo().pointwise.loc[7]
    assert row["method"] == "refit"
    assert row["prediction"] == pytest.approx(refitted(FORMULA, data, "poisson", [7])[0], rel=1e-6)


def test_a_leverage_within_rounding_of_one_keeps_its_digits():
    data = sample(rows=20)
    data.loc[3, "x"] = 1e7
    assert_allclose(pf.glm(FORMULA, data).loo().pointwise["prediction"], refitted(FORMULA, data), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_weight_leaves_out_one_copy(family):
    data = sample(family, rows=30).assign(w=np.arange(30) % 3 + 1)
    weighted = pf.glm(FORMULA, data, family, weights="w").loo()
    repeated = pf.glm(FORMULA, data.loc[data.index.repeat(data.w)], family).loo()
    assert_allclose(weighted.pointwise["loglik"].repeat(data.w), repeated.pointwise["loglik"], rtol=1e-6)
    assert (weighted.n, weighted.risk, weighted.se) == pytest.approx((repeated.n, repeated.risk, repeated.se))


def test_trials_are_left_out_together():
    data = sample(rows=30).assign(m=20, y=lambda d: np.random.default_rng(1).binomial(20, 0.4 + 0.2 * d.x))
    table = pf.glm(FORMULA, data, "binomial", trials="m").loo().pointwise
    assert_allclose(table["prediction"], refitted(FORMULA, data, "binomial", trials="m"), rtol=2e-3)
    assert_allclose(table["loglik"], stats.binom.logpmf(data.y, 20, table["prediction"]))


@pytest.mark.parametrize(
    ("formula", "prior"),
    [("y ~ x + z", "weak"), ("y ~ x * z", "weak"), ("y ~ x + z", "learn"), ("y ~ x + scale(z)", pf.Normal(0, 1))],
)
def test_an_outlier_does_not_set_the_scale_of_its_own_prior(formula, prior):
    data = sample(rows=15).assign(y=lambda d: d.x + d.z)
    data.loc[4, "z"] = 300.0
    fit = pf.glm(formula, data, prior=prior, known={"sigma": 1})
    row = fit.loo().pointwise.loc[4]
    assert row["prediction"] == pytest.approx(refitted(formula, data, rows=[4], prior=prior, known={"sigma": 1})[0])
    assert "without row 4" in fit.loo().notes[0]


def test_a_row_alone_in_its_level_is_predicted_under_the_weak_prior():
    data = sample(rows=30)
    data.loc[11, "g"] = "d"
    loo = pf.glm(FORMULA, data).loo()
    assert loo.pointwise["method"][11] == "weak prior"
    assert abs(loo.pointwise["prediction"][11] - data.y.mean()) < 1
    assert "No estimate exists without row 11" in loo.notes[0]
    others = data.index.drop(11)
    assert_allclose(loo.pointwise["prediction"][others], refitted(FORMULA, data, rows=others))


def test_a_row_that_alone_prevents_separation_scores_badly():
    data = pd.DataFrame({"x": np.arange(20.0), "y": [0] * 10 + [1] * 10})
    data.loc[16, "y"] = 0
    with pytest.raises(pf.NoEstimateError):
        refitted("y ~ x", data, "bernoulli", [16])
    table = pf.glm("y ~ x", data, "bernoulli").loo().pointwise
    assert table["method"][16] == "weak prior"
    assert table["prediction"][16] == pytest.approx(
        refitted("y ~ x", data, "bernoulli", [16], prior="weak")[0], abs=3e-3
    )


def test_a_saturated_model_has_no_answer():
    x = np.random.default_rng(0).standard_normal((6, 6))
    with pytest.raises(pf.NoEstimateError, match="most rows"):
        pf.glm(x[:, 1:], x[:, 0]).loo()


def test_rows_are_indexed_by_their_place_in_the_data():
    data = sample(rows=20)
    data.loc[[0, 5], "x"] = np.nan
    table = pf.glm(FORMULA, data).loo().pointwise
    assert list(table.index) == list(data.dropna().index)
    assert_allclose(table["prediction"], refitted(FORMULA, data.dropna()))


@pytest.mark.parametrize(("family", "known"), [("gaussian", {"sigma": 0.2}), ("poisson", None)])
def test_many_blocks_and_a_wide_factor(family, known):
    data = sample(family, rows=40_000).assign(w=np.random.default_rng(1).integers(300, size=40_000).astype(str))
    options = {"prior": pf.Normal(0, 0.3), "known": known}
    table, rows = pf.glm(FORMULA + " + w", data, family, **options).loo().pointwise, [0, 20_001, 39_999]
    assert_allclose(table["prediction"][rows], refitted(FORMULA + " + w", data, family, rows, **options), rtol=1e-3)


def test_pooled_and_smooth_terms_hold_their_learned_scales():
    data = sample(rows=60).assign(w=lambda d: np.arange(60) % 12, y=lambda d: d.y + np.sin(d.w))
    fit = pf.glm("y ~ x + pool(w)", data)
    held = {"prior": {"pool(w)": pf.Normal(0, fit.prior["pool(w)[0]"].scale)}, "known": fit.aux}
    expected = refitted("y ~ x + pool(w)", data, rows=range(10), **held)
    assert_allclose(fit.loo().pointwise["prediction"][:10], expected, rtol=1e-6)
    curved = data.assign(y=np.sin(3 * data.x) + 0.1 * data.y)
    assert pf.glm("y ~ smooth(x)", curved).loo().risk < pf.glm("y ~ x", curved).loo().risk / 5


def test_refits_are_bounded_and_their_lack_is_told():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 200))
    table = pf.glm(x, rng.random(2000) < 0.5, "bernoulli").loo().pointwise
    counts = table["method"].value_counts()
    assert 2 <= counts["refit"] < 50 < counts["one step, in doubt"]


def test_changed_rows_are_refused():
    x = np.random.default_rng(0).standard_normal((50, 3))
    fit = pf.glm(x, x[:, 0] ** 2)
    x[0] = 9
    with pytest.raises(pf.InputError, match="has changed"):
        fit.loo()


def test_results_show_and_pickle():
    fit = pf.glm(FORMULA, sample("quasipoisson", rows=50), "quasipoisson")
    assert np.isnan(fit.loo().loglik)
    assert f"{fit.loo().risk:.4g}" in repr(pickle.loads(pickle.dumps(fit.loo())))
