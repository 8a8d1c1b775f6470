"""`pf.fit` on columns in parts gives the fit to the same values in memory."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from large.tables import in_dask, in_files
from numpy.testing import assert_allclose
from scipy import stats

import priorfit as pf
from priorfit.distributions.large.deferred import Deferred

FITS = {
    "normal": ("normal", "x", {"weights": "w"}),
    "known": ("normal", "y", {"by": "g", "known": {"sigma": 1}, "prior": pf.Normal(0, 1)}),
    "lognormal": ("lognormal", "z", {"censored": "running"}),
    "student_t": ("student_t", "tailed", {}),
    "laplace": ("laplace", "y", {}),
    "laplace by groups": ("laplace", "y", {"by": "shop", "weights": "w"}),
    "censored laplace": ("laplace", "y", {"censored": "running"}),
    "logistic": ("logistic", "y", {"by": "g"}),
    "gumbel": ("gumbel", "y", {"prior": {"loc": pf.Normal(0, 0.1)}}),
    "uniform": ("uniform", "years", {"censored": "running"}),
    "exponential": ("exponential", "cost", {"truncated": ("floor", None)}),
    "gamma": ("gamma", "cost", {"truncated": (0.001, 50), "censored": {"left": "running", "upper": "top"}}),
    "weibull": ("weibull", "z", {"censored": "running", "by": "hit"}),
    "beta": ("beta", "share", {}),
    "bernoulli": ("bernoulli", "hit", {"prior": pf.Beta(2, 2)}),
    "binomial": ("binomial", "wins", {"trials": "tries", "by": "shop", "prior": "learn"}),
    "geometric": ("geometric", "tries", {"censored": "running"}),
    "poisson": ("poisson", "n", {"exposure": "years"}),
    "negative_binomial": ("negative_binomial", "n", {"by": "hit"}),
    "exposure": ("negative_binomial", "n", {"exposure": "years"}),
    "categorical": ("categorical", "g", {"by": "grade", "weights": "w"}),
    "numbered levels": ("categorical", "grade", {"levels": [2, 1, 0, 3]}),
    "scipy": (stats.invgauss, "cost", {}),
}


@pytest.fixture(scope="module")
def lives(table):
    """Only the later parts have censored rows."""
    row = np.arange(len(table))
    running = (row > 700) & (row % 4 == 0)
    more = {"running": running, "floor": table["cost"] * (row % 3) / 4, "share": table["cost"] / (1 + table["cost"])}
    more |= {
        "top": table["cost"].where((row > 900) & (row % 4 == 1)) + 1,
        "tailed": table["y"] / np.sqrt(table["cost"]),
    }
    return table.assign(**more)


@pytest.fixture(scope="module")
def files(lives, tmp_path_factory):
    return in_files(lives, tmp_path_factory.mktemp("lives"))


def by_values(distribution, y, options, table):
    def values(given):
        if isinstance(given, dict):
            return {key: values(part) for key, part in given.items()}
        if isinstance(given, tuple):
            return tuple(map(values, given))
        return table[given] if isinstance(given, str) and given in table.columns else given

    return pf.fit(distribution, table[y], **values(options))


def assert_same(fit, expected):
    assert_allclose(fit.se, expected.se, rtol=1e-5)
    gap = np.abs(np.asarray(fit.params - expected.params))
    assert (gap <= 1e-6 * np.nan_to_num(np.asarray(expected.se), nan=1e-3)).all()
    assert_allclose(fit.loglik, expected.loglik, rtol=1e-10)
    assert list(fit.params.index) == list(expected.params.index)
    assert fit.params.index.name == expected.params.index.name
    assert np.array_equal(fit.n, expected.n)
    assert fit.notes == expected.notes


@pytest.mark.parametrize("name", FITS)
def test_every_distribution_from_files(name, streaming, lives, files, monkeypatch):
    distribution, y, options = FITS[name]
    gathered = Deferred.gathered
    monkeypatch.setattr(Deferred, "gathered", lambda self: gathered(self) if len(self) < 300 else pytest.fail("rows"))
    fit = pf.fit(distribution, y, data=files / "*.parquet", **options)
    assert not fit._estimate.description().is_in_memory
    assert_same(fit, by_values(distribution, y, options, lives))


def test_names_in_a_small_table(lives, files):
    for data, name in [(lives, "gamma"), (files / "*.csv", "categorical")]:
        distribution, y, options = FITS[name]
        assert_same(pf.fit(distribution, y, data=data, **options), by_values(distribution, y, options, lives))
    with pytest.raises(pf.InputError, match="come with data="):
        pf.fit("gamma", "cost")
    with pytest.raises(pf.InputError, match="y must be the name of a column"):
        pf.fit("gamma", lives["cost"], data=lives)


def test_everything_after_the_fit(streaming, lives, files, tmp_path):
    options = {"censored": "running", "prior": {"shape": pf.LogNormal(0, 1)}}
    fit, expected = pf.fit("weibull", "z", data=files / "*.csv", **options), by_values("weibull", "z", options, lives)
    assert str(fit.summary()) == str(expected.summary())
    pd.testing.assert_frame_equal(fit.loo().pointwise, expected.loo().pointwise, rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    assert_allclose(pf.load(tmp_path / "fit.json").table(), expected.table(), rtol=1e-5)


def test_dask_series_and_arrays(client, lives):
    frame = in_dask(lives)
    distribution, y, options = FITS["weibull"]
    expected = by_values(distribution, y, options, lives)
    assert_same(by_values(distribution, y, options, frame), expected)
    values, weights = lives["cost"].to_numpy(), lives["w"].to_numpy()
    fit = pf.fit("gamma", da.from_array(values, chunks=400), weights=weights)
    assert_same(fit, pf.fit("gamma", values, weights=weights))


@pytest.mark.parametrize(
    ("distribution", "y", "options"),
    [("beta", "floor", {}), ("categorical", "g", {"levels": ["west", "south", "north"]}), ("normal", "g", {})],
)
def test_errors_name_the_row_in_the_whole_table(distribution, y, options, lives):
    with pytest.raises(pf.InputError, match="row") as in_memory:
        by_values(distribution, y, options, lives)
    with pytest.raises(pf.InputError) as in_parts:
        pf.fit(distribution, y, data=in_dask(lives), **options)
    assert str(in_parts.value) == str(in_memory.value)


def test_constant_data_have_no_estimate():
    with pytest.raises(pf.NoEstimateError, match="constant"):
        pf.fit("gamma", da.full(1000, 0.1, chunks=300))
