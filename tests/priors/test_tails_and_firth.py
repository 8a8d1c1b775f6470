"""Student's t, Cauchy and Jeffreys priors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from priors.optimality import assert_stationary, correlated, dispersion_of, response, score, slopes_only, with_ones
from regression.builders import FAMILIES, LINKS, VARIANCES, sample
from scipy import optimize, special, stats

import priorfit as pf


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("df", "lower"), [(1, -np.inf), (4, -0.1)])
def test_heavy_tails_in_every_family(family, df, lower):
    rng = np.random.default_rng(0)
    x = correlated(rng, 150, 8)
    y = response(rng, family, x)
    fit = pf.glm(x, y, family, prior=pf.StudentT(df, 0.02, 0.1, lower=lower))
    coef, (pull, size) = fit.params.to_numpy(), score(fit, with_ones(x), y)
    pull[1:] -= (df + 1) * (coef[1:] - 0.02) / (df * 0.01 + (coef[1:] - 0.02) ** 2)
    assert_stationary(coef, pull, size, lower=slopes_only(lower, 9, -np.inf))


@pytest.mark.parametrize("effect", [22, 30, 45])
def test_the_higher_of_two_modes_is_returned_and_the_other_noted(effect):
    x = np.array([-0.1, -0.05, 0.05, 0.1])
    fit = pf.glm(x, effect * x, prior=pf.Cauchy(0, 0.2), known={"sigma": 1}, intercept=False)
    roots = np.roots([1, -effect, 0.04 + 2 / (x @ x), -0.04 * effect]).real
    best = min(roots, key=lambda b: (x @ x) * (b - effect) ** 2 / 2 + np.log(0.04 + b * b))
    assert_allclose(fit.params["x0"], best, rtol=1e-7)
    assert any("second mode" in note for note in fit.notes)


@pytest.mark.parametrize("seed", range(6))
def test_no_start_finds_a_higher_mode(seed):
    rng = np.random.default_rng(seed)
    x = correlated(rng, 14, 4, 0.3)
    y = x @ rng.choice([0, 1.0, -1.5], 4) + rng.normal(size=14)

    def objective(b):
        return np.sum((y - x @ b) ** 2) / 2 - stats.cauchy.logpdf(b, 0, 0.03).sum()

    fit = pf.glm(x, y, prior=pf.Cauchy(0, 0.03), known={"sigma": 1}, intercept=False)
    starts = [np.linalg.lstsq(x * mask, y)[0] for mask in np.ndindex(2, 2, 2, 2)]
    assert objective(fit.params.to_numpy()) <= min(optimize.minimize(objective, start).fun for start in starts) + 1e-7


def test_a_cauchy_prior_holds_a_separated_level_with_the_exact_curvature():
    data = sample("bernoulli", rows=40)
    data.loc[data.flag, "y"] = 1
    fit = pf.glm("y ~ x + flag", data, "bernoulli", prior=pf.Cauchy(0, 2.5))
    x, b = with_ones(data[["x", "flag"]].to_numpy(float)), fit.params.to_numpy()
    chance = special.expit(x @ b)
    assert_allclose(x.T @ (data.y - chance), slopes_only(2 * b[1:] / (6.25 + b[1:] ** 2), 3), atol=1e-7)
    bend = slopes_only(2 * (6.25 - b[1:] ** 2) / (6.25 + b[1:] ** 2) ** 2, 3)
    assert_allclose(fit.cov, np.linalg.inv(x.T * chance * (1 - chance) @ x + np.diag(bend)), rtol=1e-7)


def test_firth_adds_a_half_to_each_cell():
    data = {"x": [0, 1], "y": [3, 7], "m": [10, 7]}
    fit = pf.glm("y ~ x", data, "binomial", trials="m", prior=pf.Jeffreys())
    assert_allclose(fit.predict(data), [3.5 / 11, 7.5 / 8], rtol=1e-7)
    assert_allclose(fit.loglik, stats.binom.logpmf([3, 7], [10, 7], [3.5 / 11, 7.5 / 8]).sum(), rtol=1e-7)


def test_firth_allows_a_response_with_no_events():
    assert_allclose(pf.glm("y ~ 1", {"y": [0] * 8}, "poisson", prior=pf.Jeffreys()).predict()[0], 0.5 / 8, rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "link"), [*((family, None) for family in FAMILIES), ("bernoulli", "probit"), ("gamma", "inverse")]
)
def test_firth_in_every_family(family, link):
    data = sample(family, link, rows=40)
    x = with_ones(data[["x", "z"]].to_numpy())
    fit = pf.glm("y ~ x + z", data, family, link=link, prior=pf.Jeffreys())
    mean, slope, _ = LINKS[fit.link]

    def log_prior(b):
        weights = slope(x @ b) ** 2 / VARIANCES[family](mean(x @ b), fit.aux) / dispersion_of(fit)
        return np.linalg.slogdet(x.T * weights @ x)[1] / 2

    coef, (pull, size) = fit.params.to_numpy(), score(fit, x, data.y)
    pull += [(log_prior(coef + nudge) - log_prior(coef - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(3)]
    assert_stationary(coef, pull, size)


def test_firth_under_complete_separation_and_on_many_rows():
    for rows in (12, 30_000):
        x = with_ones(np.random.default_rng(1).normal(size=(rows, 3)))
        y = x[:, 1] > 0 if rows < 100 else np.random.default_rng(2).random(rows) < 0.001
        chance = pf.glm(x[:, 1:], y, "bernoulli", prior=pf.Jeffreys()).predict()
        weighted = x * np.sqrt(chance * (1 - chance))[:, None]
        leverage = np.sum(np.linalg.qr(weighted)[0] ** 2, axis=1)
        assert_allclose(x.T @ (y - chance + leverage * (0.5 - chance)), 0, atol=1e-6)


def test_jeffreys_prior_covers_the_whole_model_and_needs_independent_columns():
    data = sample("bernoulli").assign(twice=lambda d: 2 * d.x)
    with pytest.raises(pf.InputError, match="whole model"):
        pf.glm("y ~ x + z", data, "bernoulli", prior={"x": pf.Jeffreys()})
    with pytest.raises(pf.NoEstimateError, match="collinear"):
        pf.glm("y ~ x + twice", data, "bernoulli", prior=pf.Jeffreys())
