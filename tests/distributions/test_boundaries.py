"""Modes on a boundary, data with no estimate, and data that defeat the obvious formula."""

import mpmath
import numpy as np
import pytest

import priorfit as pf


@pytest.mark.parametrize(
    ("name", "y", "settings", "parameter", "value"),
    [
        ("bernoulli", [True] * 4, {}, "p", 1),
        ("bernoulli", [1, 1], {"prior": pf.Normal(0.9, 1)}, "p", 1),
        ("bernoulli", [0, 0], {"prior": pf.Beta(0.5, 0.5)}, "p", 0),
        ("binomial", [0, 0], {"trials": 9}, "p", 0),
        ("geometric", [1, 1, 1], {}, "p", 1),
        ("poisson", [0] * 5, {}, "rate", 0),
        ("poisson", [0] * 5, {"prior": pf.Gamma(1, 2)}, "rate", 0),
        ("poisson", [0, 0, 3], {"prior": pf.Gamma(0.5, 2), "censored": {"left": [0, 0, 1]}}, "rate", 0),
        ("categorical", ["u", "v"], {"levels": ["u", "v", "w"]}, "w", 0),
        ("categorical", ["u", "v"], {"levels": ["u", "v", "w"], "prior": pf.Dirichlet(0.5)}, "w", 0),
        ("uniform", [0.3, 2.9], {"known": {"low": 0}}, "high", 2.9),
        ("uniform", [0.3, 2.9], {"prior": {"high": pf.Normal(0, 5)}}, "high", 2.9),
        ("negative_binomial", [4, 5, 4, 6], {}, "theta", np.inf),
        ("negative_binomial", [4, 5, 4, 6], {"exposure": [1, 1.1, 1, 1.2]}, "theta", np.inf),
        ("student_t", np.linspace(0, 1, 30), {}, "df", np.inf),
    ],
)
def test_a_boundary_is_an_answer_with_a_note_and_no_wald_interval(name, y, settings, parameter, value):
    fit = pf.fit(name, y, **settings)
    assert fit.params[parameter] == value
    assert any("boundary" in note and parameter in note for note in fit.notes)
    assert np.isnan(fit.se[parameter])
    assert fit.interval(method="wald").loc[parameter].isna().all()
    assert np.isfinite(fit.loglik)


@pytest.mark.parametrize(("name", "limit"), [("negative_binomial", "poisson"), ("student_t", "normal")])
def test_an_infinite_parameter_gives_the_limiting_distribution(name, limit):
    y = [3, 4, 5, 6, 7, 4, 6, 5]
    fit, simpler = pf.fit(name, y), pf.fit(limit, y)
    assert (fit.loglik, fit.quantile(0.9)) == pytest.approx((simpler.loglik, simpler.quantile(0.9)))
    assert list(fit.se.dropna()) == pytest.approx(list(simpler.se), rel=1e-6)
    assert limit in fit.notes[0].lower()


@pytest.mark.parametrize("prior", [pf.Beta(1, 1), pf.Beta(0.5, 0.3)], ids=repr)
def test_a_flat_or_u_shaped_posterior_has_no_unique_mode(prior):
    fit = pf.fit("bernoulli", [], prior=prior)
    assert np.isnan(fit.params["p"])
    assert "not unique" in fit.notes[0]
    assert fit.posterior == prior
    with pytest.raises(pf.NoEstimateError, match="not unique"):
        _ = fit.posterior.mode


@pytest.mark.parametrize(
    "name", ["normal", "lognormal", "gamma", "weibull", "beta", "uniform", "gumbel", "laplace", "logistic", "student_t"]
)
@pytest.mark.parametrize("count", [1, 3, 1000])
def test_constant_data_have_no_mle(name, count):
    with pytest.raises(pf.NoEstimateError, match=r"constant.*prior"):
        pf.fit(name, [0.1] * count)


@pytest.mark.parametrize(
    ("name", "y", "settings"),
    [
        ("normal", [2, 2], {"prior": {"mu": pf.Normal(0, 1)}}),
        ("normal", [2, 2], {"known": {"mu": 2}}),
        ("exponential", [0, 0], {}),
        ("binomial", [0], {"trials": 0}),
        ("student_t", [0] * 20 + [1, -2, 5], {}),
    ],
)
def test_other_unbounded_or_level_likelihoods(name, y, settings):
    with pytest.raises(pf.NoEstimateError):
        pf.fit(name, y, **settings)


@pytest.mark.parametrize("spread", [1e-2, 1e-4, 1e-7, 1e-9])
def test_nearly_constant_gamma_data(spread):
    y = 731 * (1 + spread * np.random.default_rng(0).standard_normal(12))
    with mpmath.workdps(60):
        values = [mpmath.mpf(value) for value in y]
        gap = mpmath.log(sum(values) / 12) - sum(map(mpmath.log, values)) / 12
        shape = 1 / mpmath.findroot(lambda u: -mpmath.log(u) - mpmath.digamma(1 / u) - gap, (2 * gap, 2.001 * gap))
        se = 1 / mpmath.sqrt(12 * (mpmath.psi(1, shape) - 1 / shape))
    fit = pf.fit("gamma", y)
    assert list(fit.params) == pytest.approx([float(shape), y.mean() / float(shape)], rel=1e-14 / spread + 1e-10, abs=0)
    assert fit.se["shape"] == pytest.approx(float(se), rel=1e-3)


def test_nearly_constant_beta_data():
    y = 0.3 + 1e-6 * np.random.default_rng(0).standard_normal(20)
    a, b = pf.fit("beta", y).params
    assert (a / (a + b), 0.21 / (a + b)) == pytest.approx((y.mean(), y.var()), rel=1e-5, abs=0)


@pytest.mark.parametrize("name", ["weibull", "gamma", "lognormal", "beta"])
def test_a_zero_is_refused_where_its_density_can_be_infinite(name):
    with pytest.raises(pf.InputError, match=r"row 2 .* has 0\."):
        pf.fit(name, [0.5, np.nan, 0.0, 0.7])


def test_an_exponential_counts_a_zero():
    assert pf.fit("exponential", [0, 1, 5]).params["rate"] == 0.5


def test_a_uniforms_ends_are_the_extremes_exactly():
    generator = np.random.default_rng(1)
    for y in np.round(generator.uniform(-9, 9, (40, 4)), 1):
        fit = pf.fit("uniform", y)
        assert list(fit.params) == [y.min(), y.max()]
        assert fit.dist.support()[1] >= y.max()
        assert fit.dist.logpdf(y).sum() == pytest.approx(fit.loglik)


def test_an_undeclared_level_is_named():
    with pytest.raises(pf.InputError, match=r"row 1 .* has 'q'"):
        pf.fit("categorical", ["u", "q"], levels=["u", "v"])
