"""Posterior modes and exact posteriors."""

import numpy as np
import pytest
from distributions.samples import MODELS, SMOOTH, assert_is_peak, draw, log_density, maximise, options
from scipy import integrate, stats

import priorfit as pf

CONJUGATE = [
    ("bernoulli", pf.Beta(2, 3), {}),
    ("binomial", pf.Beta(0.5, 4), {"trials": 12}),
    ("geometric", pf.Beta(2, 3), {}),
    ("poisson", pf.Gamma(3, 0.5), {}),
    ("exponential", pf.Gamma(2, 4), {}),
    ("normal", pf.Normal(1, 0.7), {"known": {"sigma": 2}}),
    ("lognormal", pf.Normal(0, 0.5), {"known": {"sigma": 0.6}}),
    ("uniform", pf.Pareto(2, 3), {"known": {"low": 0}}),
    ("bernoulli", pf.Beta(2, 3, upper=0.2), {}),
    ("normal", pf.Normal(1, 0.7, lower=2.5), {"known": {"sigma": 2}}),
]


@pytest.mark.parametrize(("name", "prior", "settings"), CONJUGATE)
def test_exact_posterior_against_quadrature(name, prior, settings):
    y = draw(name, 9)
    fit = pf.fit(name, y, prior=prior, **settings)
    truth, scipy = MODELS[name]
    free = fit.params.index[0]
    ends = fit.interval(1 - 1e-11).loc[free]
    grid = np.linspace(*ends, 20_001)
    values = (truth | settings.get("known", {}) | {free: grid[:, None]}).values()
    density = np.exp(log_density(scipy(*values), y).sum(axis=1) + prior.logpdf(grid))
    mass = integrate.cumulative_simpson(density, x=grid, initial=0)
    assert fit.log_evidence == pytest.approx(np.log(mass[-1]), abs=1e-6)
    assert fit.posterior.mean == pytest.approx(integrate.simpson(grid * density, x=grid) / mass[-1], rel=1e-6)
    assert list(fit.interval(0.9).loc[free]) == pytest.approx(np.interp([0.05, 0.95], mass / mass[-1], grid), rel=1e-5)
    assert fit.params[free] == fit.posterior.mode == pytest.approx(grid[density.argmax()], abs=grid[1] - grid[0])
    assert fit.check_grid().max_difference < 1e-5


@pytest.mark.parametrize(("name", "prior", "settings"), CONJUGATE)
def test_batches_equal_one_fit(name, prior, settings):
    y, belief = draw(name, 30), prior
    for batch in (y[:7], y[7:7], y[7:]):
        belief = pf.fit(name, batch, prior=belief, **settings).posterior
    whole = pf.fit(name, y, prior=prior, **settings).posterior
    assert type(belief) is type(prior)
    assert vars(belief) == pytest.approx(vars(whole), rel=1e-12)


def test_survivors_keep_a_posterior_exact():
    assert pf.fit("exponential", [2, 5, 9], censored=[0, 1, 1], prior=pf.Gamma(2, 4)).posterior == pf.Gamma(3, 20)
    assert pf.fit("geometric", [3, 6], censored=[0, 1], prior=pf.Beta(1, 1)).posterior == pf.Beta(2, 8)
    assert pf.fit("poisson", [2, 5], exposure=[0.5, 3], prior=pf.Gamma(2, 4)).posterior == pf.Gamma(9, 7.5)


@pytest.mark.parametrize("name", SMOOTH)
def test_the_mode_is_that_of_the_reported_parameters(name):
    y, (truth, scipy) = draw(name, 25), MODELS[name]
    centres = {key: 0.8 * value for key, value in truth.items()}
    fit = pf.fit(name, y, prior={key: pf.LogNormal(np.log(c), 0.3) for key, c in centres.items()}, **options(name))
    beliefs = stats.lognorm(0.3, scale=list(centres.values()))
    assert_is_peak(fit, lambda *theta: log_density(scipy(*theta), y).sum() + beliefs.logpdf(theta).sum())
    assert fit.posterior is None
    np.testing.assert_allclose(fit.mle, pf.fit(name, y, **options(name)).params)


@pytest.mark.parametrize(
    "prior",
    [pf.Gamma(3, 2), pf.InverseGamma(3, 4), pf.Cauchy(0, 1), pf.Normal(1, 0.5), pf.Laplace(0.5, 1), pf.Pareto(3, 0.2)],
    ids=repr,
)
def test_a_normal_with_priors_on_both_parameters(prior):
    y = draw("normal", 12)
    fit = pf.fit("normal", y, prior={"mu": pf.StudentT(4, 2, 1), "*": prior})
    belief = prior.untruncated()
    assert_is_peak(
        fit, lambda mu, sd: stats.norm.logpdf(y, mu, sd).sum() + stats.t.logpdf(mu, 4, 2) + belief.logpdf(sd)
    )


def test_a_rare_event_among_billions():
    fit = pf.fit("bernoulli", [1, 0], weights=[2, 1e9], prior=pf.Normal(0, 0.1))
    assert (fit.params["p"], fit.se["p"]) == pytest.approx((2e-9, 2**0.5 * 1e-9), rel=1e-6, abs=0)


def test_a_joint_prior_applies_by_name():
    y, cov = draw("gumbel", 20), np.array([[0.3, 0.2], [0.2, 0.5]])
    fit = pf.fit("gumbel", y, prior=pf.MultivariateNormal({"scale": 1.5, "loc": 4}, cov))
    belief = stats.multivariate_normal([1.5, 4], cov)
    assert_is_peak(fit, lambda loc, scale: stats.gumbel_r.logpdf(y, loc, scale).sum() + belief.logpdf([scale, loc]))


@pytest.mark.parametrize(("width", "mode"), [(0.1, 0), (1, 2 - 1 / 3)])
def test_a_laplace_prior_soft_thresholds(width, mode):
    fit = pf.fit("normal", [1, 2, 3], known={"sigma": 1}, prior=pf.Laplace(0, width))
    assert fit.params["mu"] == pytest.approx(mode, abs=0, rel=1e-9)
    assert bool(fit.notes) == (mode == 0)


def test_a_laplace_likelihood_under_a_prior():
    fit = pf.fit("laplace", [1, 2, 4, 8, 9], known={"scale": 1}, prior=pf.Normal(0, 1.5**0.5))
    assert fit.params["loc"] == pytest.approx(2, abs=1e-9)


def test_a_bound_holds_one_parameter_and_the_other_adapts():
    y = draw("normal", 20)
    fit = pf.fit("normal", y, prior={"mu": pf.Flat(upper=1)})
    sigma = np.sqrt(np.mean((y - 1) ** 2))
    assert list(fit.params) == [1, pytest.approx(sigma, rel=1e-9)]
    assert list(fit.se) == pytest.approx([np.nan, sigma / 40**0.5], nan_ok=True)


@pytest.mark.parametrize("width", [1.0, 1.8])
def test_the_higher_of_two_modes_is_returned(width):
    y = np.array([10, 10.1, 9.9, 10.05])
    fit = pf.fit("normal", y, prior={"mu": pf.Normal(0, width)})

    def objective(mu, sigma):
        return stats.norm.logpdf(y, mu, sigma).sum() + stats.norm.logpdf(mu, 0, width)

    modes = sorted((maximise(objective, start) for start in ([10, 0.1], [0.5, 10])), key=lambda m: objective(*m))
    assert list(fit.params) == pytest.approx(modes[1], rel=1e-5)
    assert (fit.params["mu"] > 9) == (width > 1)
    assert f"second, lower mode at mu = {modes[0][0]:.4g}" in fit.notes[0]


@pytest.mark.parametrize(
    ("name", "prior"), [("normal", {"sigma": pf.InverseGamma(2, 1)}), ("gamma", {"shape": pf.Gamma(2, 1)})]
)
def test_a_prior_rescues_constant_data(name, prior):
    fit = pf.fit(name, [0.1, 0.1, 0.1], prior=prior)
    assert fit.mle.isna().all()
    assert fit.dist.mean() == pytest.approx(0.1)
    assert fit.check_grid().max_difference < 1e-6


def test_laplaces_evidence_approaches_the_exact_one():
    y = draw("poisson", 200)
    exact = pf.fit("poisson", y, prior=pf.Gamma(3, 0.5))
    searched = pf.fit(stats.poisson, y, prior=pf.Gamma(3, 0.5))
    assert searched.log_evidence == pytest.approx(exact.log_evidence, abs=1e-3)
    assert np.isnan(pf.fit("poisson", y).log_evidence)


def test_dirichlet_posterior():
    fit = pf.fit("categorical", list("xxyxzyx"), levels=list("xyzw"), prior=pf.Dirichlet(3))
    assert fit.posterior == pf.Dirichlet([7, 5, 4, 3]) == pf.Dirichlet({"x": 7, "y": 5, "z": 4, "w": 3})
    assert list(fit.params) == pytest.approx(np.array([6, 4, 3, 2]) / 15)
    assert list(fit.mle) == pytest.approx(np.array([4, 2, 1, 0]) / 7)
    assert list(fit.interval().loc["w"]) == pytest.approx(stats.beta(3, 16).ppf([0.025, 0.975]))
    assert fit.log_evidence == pytest.approx(stats.dirichlet_multinomial.logpmf([4, 2, 1, 0], [3] * 4, 7) - np.log(105))
    later = pf.fit("categorical", ["w"], prior=fit.posterior)
    assert later.posterior == pf.Dirichlet({"x": 7, "y": 5, "z": 4, "w": 4})


def test_categorical_with_a_known_level():
    fit = pf.fit("categorical", [1, 1, 1, 5, 9], known={9: 0.2})
    assert dict(fit.params) == pytest.approx({1: 0.6, 5: 0.2})
    np.testing.assert_allclose(fit.cov, 0.64 * 3 / 64 * np.array([[1, -1], [-1, 1]]))
    assert (fit.dist.mean(), fit.quantile(0.7)) == (pytest.approx(3.4), 5)


@pytest.mark.parametrize(
    "prior",
    [
        pf.Beta(2, 5),
        pf.Gamma(3, 2),
        pf.InverseGamma(4, 2),
        pf.LogNormal(-0.5, 0.4),
        pf.Pareto(3, 0.2),
        pf.Gamma(3, 2, lower=0.3, upper=0.8),
    ],
    ids=repr,
)
def test_a_priors_density_derivatives_mean_and_mode(prior):
    def density(x):
        return np.exp(prior.logpdf(x))

    points = [0.2, 0.3, 0.8, 1, 10]
    assert integrate.quad(density, -1, 1e4, points=[0, *points, 100])[0] == pytest.approx(1, rel=1e-7)
    assert prior.mean == pytest.approx(
        integrate.quad(lambda x: x * density(x), 0, 1e4, points=[*points, 100])[0], rel=1e-7
    )
    grid = np.arange(1, 3000) / 1000
    assert prior.mode == pytest.approx(grid[density(grid).argmax()], abs=1e-3)
    back, here, forth = prior.logpdf([0.4999, 0.5, 0.5001])
    assert prior.derivatives(np.array(0.5)) == pytest.approx(
        ((forth - back) / 2e-4, (forth - 2 * here + back) / 1e-8), rel=1e-5
    )


@pytest.mark.parametrize(
    "make",
    [lambda: pf.Beta(0, 1), lambda: pf.Gamma(1, "x"), lambda: pf.Beta(1, 1, lower=2), lambda: pf.Dirichlet([1, -1])],
)
def test_impossible_priors_are_refused(make):
    with pytest.raises(pf.InputError):
        make()
