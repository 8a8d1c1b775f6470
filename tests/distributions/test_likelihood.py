"""Maximum likelihood for every distribution, against SciPy's densities."""

import numpy as np
import pytest
from distributions.samples import MODELS, SMOOTH, assert_is_peak, draw, log_density, options
from scipy import stats
from scipy.special import digamma

import priorfit as pf


@pytest.mark.parametrize("name", SMOOTH)
def test_estimate_is_the_peak_of_scipys_likelihood(name):
    y, scipy = draw(name), MODELS[name][1]
    fit = pf.fit(name, y, **options(name))
    assert list(fit.params.index) == list(MODELS[name][0])
    assert_is_peak(fit, lambda *theta: log_density(scipy(*theta), y).sum())


@pytest.mark.parametrize("name", MODELS)
def test_loglik_aic_dist_and_quantile(name):
    y = draw(name)
    fit = pf.fit(name, y, **options(name))
    frozen = MODELS[name][1](*fit.params)
    assert fit.loglik == pytest.approx(log_density(frozen, y).sum(), rel=1e-12)
    assert fit.aic == pytest.approx(2 * len(fit.params) - 2 * fit.loglik)
    assert log_density(fit.dist, y) == pytest.approx(log_density(frozen, y))
    assert fit.quantile([0.1, 0.9]) == pytest.approx(frozen.ppf([0.1, 0.9]))
    assert fit.quantile(0) == frozen.support()[0]


@pytest.mark.parametrize("name", MODELS)
def test_a_weight_is_that_many_copies(name):
    y, weights = draw(name, 60), np.random.default_rng(1).integers(0, 4, 60)
    weighted = pf.fit(name, y, weights=weights, **options(name))
    repeated = pf.fit(name, np.repeat(y, weights), **options(name))
    np.testing.assert_allclose(weighted.table(), repeated.table(), rtol=1e-6)
    assert (weighted.n, weighted.loglik) == (weights.sum(), pytest.approx(repeated.loglik))


@pytest.mark.parametrize("name", [name for name in SMOOTH if len(MODELS[name][0]) > 1])
@pytest.mark.parametrize("index", [0, -1])
def test_a_known_parameter_is_held(name, index):
    y, (truth, scipy) = draw(name), MODELS[name]
    held = list(truth)[index]
    fit = pf.fit(name, y, known={held: truth[held]})
    assert fit.known == {held: truth[held]}
    assert_is_peak(
        fit,
        lambda *free: log_density(scipy(*(truth | dict(zip(fit.params.index, free, strict=True))).values()), y).sum(),
    )


@pytest.mark.parametrize("name", MODELS)
def test_many_rows_are_summed_in_blocks(name):
    y = draw(name, 101)
    small, large = pf.fit(name, y, **options(name)), pf.fit(name, np.tile(y, 900), **options(name))
    np.testing.assert_allclose(large.params, small.params, rtol=1e-7)
    np.testing.assert_allclose(large.se * 30, small.se, rtol=1e-5)


def test_laplace_is_the_median_and_the_mean_distance():
    fit = pf.fit("laplace", [1, 2, 4, 10, 3])
    assert (list(fit.params), list(fit.se), fit.notes) == ([3, 2.2], pytest.approx([2.2 / 5**0.5] * 2), [])
    even = pf.fit("laplace", [1, 2, 4, 10])
    assert even.params["loc"] == 3
    assert "equally well" in even.notes[0]


def test_exposure_multiplies_the_mean():
    generator = np.random.default_rng(2)
    years = generator.uniform(0.2, 5, 200)
    y = generator.poisson(2 * years * generator.gamma(2, 0.5, 200))
    poisson = pf.fit("poisson", y, exposure=years)
    assert poisson.params["rate"] == pytest.approx(y.sum() / years.sum())
    assert poisson.loglik == pytest.approx(stats.poisson.logpmf(y, poisson.params["rate"] * years).sum())
    fit = pf.fit("negative_binomial", y, exposure=years)
    assert_is_peak(fit, lambda mu, theta: stats.nbinom.logpmf(y, theta, theta / (theta + mu * years)).sum())


def test_trials_may_differ_by_row():
    fit = pf.fit("binomial", [1, 0, 7], trials=[4, 0, 16])
    assert fit.params["p"] == 0.4
    assert fit.loglik == pytest.approx(stats.binom.logpmf([1, 7], [4, 16], 0.4).sum())
    with pytest.raises(pf.InputError, match="differ in their number of trials"):
        fit.quantile(0.5)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e12, 1e200])
@pytest.mark.parametrize("name", ["normal", "gumbel", "logistic", "student_t", "weibull", "gamma"])
def test_units_change_only_the_units(name, unit):
    y = draw(name)
    plain, scaled = pf.fit(name, y), pf.fit(name, y * unit)
    factors = [1 if parameter in ("shape", "df") else unit for parameter in plain.params.index]
    np.testing.assert_allclose(scaled.params / factors, plain.params, rtol=1e-6)
    np.testing.assert_allclose(scaled.se / factors, plain.se, rtol=1e-4)


@pytest.mark.parametrize("name", ["normal", "gumbel", "logistic", "laplace", "student_t"])
def test_a_huge_offset_moves_only_the_location(name):
    y = np.round(draw(name) * 64) / 64
    plain, moved = pf.fit(name, y), pf.fit(name, y + 2.0**36)
    shift = [2.0**36 * (parameter in ("mu", "loc")) for parameter in plain.params.index]
    np.testing.assert_allclose(moved.params - shift, plain.params, rtol=1e-4)
    np.testing.assert_allclose(moved.se, plain.se, rtol=1e-3)


@pytest.mark.parametrize(("name", "scipy"), [("gamma", stats.gamma), ("weibull", stats.weibull_min)])
@pytest.mark.parametrize("shape", [0.05, 1, 300])
def test_extreme_shapes(name, scipy, shape):
    y = scipy.rvs(shape, size=80, random_state=np.random.default_rng(3))
    scipys_best = scipy.logpdf(y, *scipy.fit(y, shape, floc=0, scale=1)).sum()
    fit = pf.fit(name, y)
    assert scipy.logpdf(y, fit.params["shape"], 0, fit.params["scale"]).sum() >= scipys_best - 1e-9


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.4), (0.3, 800), (5000, 2)])
def test_extreme_beta_shapes_solve_the_score_equations(a, b):
    y = np.random.default_rng(4).beta(a, b, 60)
    a, b = pf.fit("beta", y).params
    assert digamma([a, b]) - digamma(a + b) == pytest.approx([np.log(y).mean(), np.log1p(-y).mean()], rel=1e-8)
