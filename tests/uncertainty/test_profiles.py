"""Intervals with no prior: at each end, an independent refit must lose just the right amount of likelihood."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from regression.builders import dense, sample
from scipy import optimize, special, stats
from uncertainty.quadrature import assert_near

import priorfit as pf

FORMULA = "y ~ x + z + g"


def test_least_squares_has_students_t():
    data = sample(rows=12)
    assert_allclose(pf.glm(FORMULA, data).interval(0.9), sm.OLS(data.y, dense(FORMULA, data)).fit().conf_int(0.1))


@pytest.mark.parametrize(
    ("family", "link", "half_deviance"),
    [
        ("bernoulli", "logit", lambda y, eta: np.logaddexp(0, eta) - y * eta),
        ("bernoulli", "cloglog", lambda y, eta: np.where(y, -np.log(-np.expm1(-np.exp(eta))), np.exp(eta))),
        ("poisson", "log", lambda y, eta: special.kl_div(y, np.exp(eta))),
        ("gamma", "log", lambda y, eta: y / np.exp(eta) - 1 - np.log(y) + eta),
    ],
)
@pytest.mark.parametrize("rows", [25, 300])
@np.errstate(all="ignore")
def test_the_deviance_rises_to_the_cutoff(family, link, half_deviance, rows):
    data = sample(family, rows=rows, seed=2)
    fit, x, y = pf.glm(FORMULA, data, family, link=link), dense(FORMULA, data), data.y.to_numpy()
    cut = stats.t.ppf(0.975, rows - 5) if family == "gamma" else stats.norm.ppf(0.975)

    def deviance(others, name, end):
        return 2 * half_deviance(y, x.to_numpy() @ np.insert(others, x.columns.get_loc(name), end)).sum()

    for name, ends in fit.interval().iterrows():
        for end in ends:
            least = optimize.minimize(deviance, fit.params.drop(name), (name, end), method="BFGS").fun
            assert np.sqrt((least - fit.deviance) / fit.aux.get("dispersion", 1)) == pytest.approx(cut, abs=5e-3)
    assert "profile likelihood" in fit.summary()


def test_theta_is_refitted_along_the_profile():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(2 + 0.5 * x)))
    fit = pf.glm("y ~ x", {"x": x, "y": y}, "negative_binomial")

    def misfit(point, slope):
        return -stats.nbinom.logpmf(y, np.exp(point[1]), 1 / (1 + np.exp(point[0] + slope * x - point[1]))).sum()

    for end in fit.interval().loc["x"]:
        least = optimize.minimize(misfit, [2, 0], end, method="Nelder-Mead").fun
        assert 2 * (least + fit.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_rare_levels_of_a_wide_factor():
    counts = np.tile([1, 3, 200], 1500)
    fit = pf.glm("y ~ 0 + g", {"g": [f"{level:04}" for level in range(len(counts))], "y": counts}, "poisson")

    def ends(count):
        def excess(move):
            return 2 * count * (np.expm1(move) - move) - stats.chi2.ppf(0.95, 1)

        return np.log(count) + np.array([optimize.brentq(excess, 0, side) for side in (-9, 9)])

    assert_near(fit.interval(), np.tile([ends(count) for count in counts[:3]], (1500, 1)), 0.02)


@pytest.mark.parametrize(("family", "rows", "words"), [("poisson", 200_000, "agree"), ("quasipoisson", 40, "quasi")])
def test_wald_is_kept_where_it_is_right(family, rows, words):
    fit = pf.glm(FORMULA, sample(family, rows=rows), family)
    assert_allclose(fit.interval(), fit.interval(method="wald"))
    assert words in fit.summary().page.tables[0].caption


def test_a_multinomial_contrast():
    fit = pf.glm("y ~ 1", {"y": np.repeat(["a", "b", "c"], [9, 2, 5])}, "multinomial")
    # The third class drops out of the profile, which leaves the binomial's.
    for end in fit.interval().loc["b:Intercept"]:
        loss = stats.binom.logpmf(2, 11, 2 / 11) - stats.binom.logpmf(2, 11, special.expit(end))
        assert 2 * loss == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_firths_estimate_has_the_penalised_profile_interval():
    x = np.random.default_rng(0).normal(size=(15, 2))
    design, y = np.column_stack([np.ones(15), x]), x[:, 0] > 0  # separated

    def misfit(coef):
        p = special.expit(design @ coef)
        return -2 * stats.bernoulli.logpmf(y, p).sum() - np.linalg.slogdet(design.T * (p * (1 - p)) @ design)[1]

    fit = pf.glm(x, y, "bernoulli", prior=pf.Jeffreys())
    for column, ends in enumerate(fit.interval().to_numpy()):
        for end in ends:
            starts = np.outer([1, 3], np.delete(fit.params.to_numpy(), column))  # it is not convex
            held = [optimize.minimize(lambda r, k=column, b=end: misfit(np.insert(r, k, b)), s).fun for s in starts]
            assert min(held) - misfit(fit.params.to_numpy()) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.03)
