"""Intervals for new rows, against closed forms and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from regression.builders import FAMILIES, sample
from scipy import special, stats
from uncertainty.quadrature import assert_near

import priorfit as pf

TAILS = [0.025, 0.975]


@pytest.mark.parametrize(("of", "noise"), [("mean", 0), ("observation", 0.25)])
def test_the_intercepts_uncertainty_counts_far_from_the_origin(of, noise):
    x, new = np.array([501.0, 502, 506, 507]), np.array([504, 520, 0])
    fit = pf.glm("y ~ x", {"x": x, "y": [3, 4.5, 6, 8]}, prior=pf.Normal(0, 1), known={"sigma": 0.5})
    spread = np.sqrt(0.25 / 4 + (new - 504) ** 2 / (26 / 0.25 + 1) + noise)
    exact = fit.predict({"x": new})[:, None] + np.outer(spread, stats.norm.ppf(TAILS))
    assert_allclose(fit.predict_interval({"x": new}, of=of), exact)


def test_least_squares_with_precisions():
    data = sample(rows=10)
    fit, peer = pf.glm("y ~ x", data, precision="u"), smf.wls("y ~ x", data, weights=data.u).fit()
    expected = peer.get_prediction(data, weights=data.u)
    assert_allclose(fit.predict_interval(data, 0.8), expected.conf_int(alpha=0.2))
    assert_allclose(fit.predict_interval(data, 0.8, "observation"), expected.conf_int(obs=True, alpha=0.2))


def test_poisson_counts_with_an_exposure():
    fit = pf.glm("y ~ 1", {"y": [2, 0, 3], "t": [1, 1, 2]}, "poisson", exposure="t")
    new = {"t": np.array([0, 0.5, 3, 400])}
    assert_near(fit.predict_interval(new)[1:], np.outer(new["t"][1:], stats.gamma.ppf(TAILS, 5, scale=1 / 4)))
    got = fit.predict_interval(new, of="observation").to_numpy()
    assert got[0].tolist() == [0, 0]
    exact = stats.nbinom.ppf(TAILS, 5, 4 / (4 + new["t"][1:, None]))
    assert got[1:3].tolist() == exact[:2].tolist()
    assert_near(got[3], exact[2])


def test_binomial_successes_need_trials():
    fit = pf.glm("y ~ 1", {"y": [2, 4], "m": [10, 12]}, "binomial", trials="m")
    assert_near(fit.predict_interval({"z": [1]}), stats.beta.ppf(TAILS, 6, 16))
    assert_near(fit.predict_interval({"m": [200]}, of="observation"), stats.betabinom.ppf(TAILS, 200, 6, 16))
    with pytest.raises(pf.InputError, match="trials"):
        fit.predict_interval({"z": [1]}, of="observation")


@pytest.mark.parametrize("family", FAMILIES)
def test_new_observations_fall_inside(family):
    data = sample(family, rows=3000).assign(m=40)
    options = {"trials": "m"} if family.endswith("binomial") and family[0] != "n" else {}
    if options:
        data["y"] = np.random.default_rng(5).binomial(40, special.expit(data.x))
    fit, new = pf.glm("y ~ x + z + g", data[:1500], family, prior="weak", **options), data[1500:]
    lower, upper = fit.predict_interval(new, 0.8, "observation").to_numpy().T
    # Each end is the first value at which the distribution reaches its level.
    assert np.mean(new.y < lower) < 0.13 and np.mean(new.y <= lower) > 0.07  # noqa: PT018
    assert np.mean(new.y > upper) < 0.13 and np.mean(new.y >= upper) > 0.07  # noqa: PT018


def test_a_small_gamma_sample_carries_its_dispersion():
    y = np.array([1.2, 0.7, 2.5, 1.6, 0.9, 1.4])
    log_mean, log_shape = np.linspace(-2, 3, 150)[:, None], np.linspace(-3, 4.5, 80)
    model = stats.gamma(np.exp(log_shape), scale=np.exp(log_mean - log_shape))
    mass, values = np.exp(model.logpdf(y[:, None, None]).sum(axis=0)), np.geomspace(0.1, 8, 60)
    exact = np.interp(TAILS, [np.sum(mass * model.cdf(value)) / mass.sum() for value in values], values)
    assert_near(pf.glm("y ~ 1", {"y": y}, "gamma").predict_interval({"x": [0]}, of="observation"), exact)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_unseen_pooled_level_has_the_spread_of_the_levels(family):
    rng = np.random.default_rng(0)
    effects, g = rng.normal(3, 0.5, 8), np.repeat(np.arange(8), 10)
    y = rng.normal(effects[g], 0.001) if family == "gaussian" else rng.poisson(1e4 * np.exp(effects[g]))
    prior = pf.Normal(0, pf.Learn(hyperprior=pf.LogNormal(0, 30)))
    ends = pf.glm("y ~ pool(g)", {"g": g, "y": y}, family, prior=prior).predict_interval({"g": [99]})
    exact = stats.t.ppf(TAILS, 7, effects.mean(), effects.std(ddof=1) * np.sqrt(1 + 1 / 8))
    assert_near(ends if family == "gaussian" else np.log(ends / 1e4), exact, 0.03)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_class_chances(family):
    counts = np.array([40, 17, 1] if family == "multinomial" else [400, 170, 5])
    fit = pf.glm("y ~ 1", {"y": np.repeat([1, 2, 3], counts)}, family)
    ends, seen = fit.predict_interval({"x": [0]}), fit.predict_interval({"x": [0]}, 0.9, "observation")
    exact = stats.beta.ppf(TAILS, counts[:, None], counts.sum() - counts[:, None])
    assert_near(np.vstack([ends["lower"], ends["upper"]]).T, exact, 0.06)
    assert seen.iloc[0].tolist() == ([True, True, False] if family == "multinomial" else [1, 2])


def test_rows_keep_their_labels_and_do_not_depend_on_each_other():
    fit = pf.glm("y ~ x", sample("gamma", rows=20), "gamma", prior="weak")
    new = pd.DataFrame({"x": [0.1, np.nan, 2]}, index=["a", "b", "c"])
    ends = fit.predict_interval(new, of="observation")
    assert ends.loc["b"].isna().all()
    assert_allclose(ends.loc[["c"]], fit.predict_interval(new[2:], of="observation"), rtol=1e-9)
