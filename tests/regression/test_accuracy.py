"""Ill-conditioned designs against mpmath, and invariance to units, origins and orders."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from regression.builders import sample, with_intercept

import priorfit as pf

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def assert_exact_least_squares(fit, rows, y, rtol):
    with mpmath.workdps(200):
        x, y = mpmath.matrix(rows), mpmath.matrix(y.tolist())
        inverse = (x.T * x) ** -1
        coef = inverse * (x.T * y)
        sigma = mpmath.norm(y - x * coef) / mpmath.sqrt(x.rows - x.cols)
        se = [float(sigma * mpmath.sqrt(inverse[j, j])) for j in range(x.cols)]
        fitted = [float(value) for value in x * coef]
    assert_allclose(fit.params, [float(value) for value in coef], rtol=rtol)
    assert_allclose(fit.se, se, rtol=rtol)
    assert_allclose(fit.predict(), fitted, atol=rtol * float(y[0] ** 2 + 1))


@pytest.mark.parametrize(
    ("start", "step", "degree"),
    [(1_690_000_000_000, 45_000, 1), (1_690_000_000, 60, 3), (1990, 1, 5), (10**18, 2**30, 2), (40_000, 9000, 5)],
)
def test_raw_powers_of_large_integers(start, step, degree):
    t = start + step * np.arange(25)
    y = np.sin(np.arange(25) / 4) + np.random.default_rng(0).normal(0, 0.1, 25)
    fit = pf.glm("y ~ " + " + ".join(f"I(t**{k})" for k in range(1, degree + 1)), {"t": t, "y": y})
    assert_exact_least_squares(fit, [[int(value) ** k for k in range(degree + 1)] for value in t], y, 1e-9)


@pytest.mark.parametrize(("low", "high", "degree"), [(-9, -3, 9), (0, 1, 11), (1995, 2020, 3)])
def test_an_ill_conditioned_array(low, high, degree):
    t = np.linspace(low, high, 51)
    x, y = t[:, None] ** np.arange(1, degree + 1), np.random.default_rng(0).normal(np.sin(np.arange(51) / 6), 0.01)
    assert_exact_least_squares(pf.glm(x, y), with_intercept(x).tolist(), y, 1e-6)


def test_columns_in_wildly_different_units():
    rng = np.random.default_rng(0)
    x, y, units = rng.normal(size=(40, 4)), rng.poisson(3, 40), np.array([1e-120, 1e-8, 1e15, 1e120])
    for family in ("gaussian", "poisson"):
        fit, plain = pf.glm(x * units, y, family), pf.glm(x, y, family)
        assert_allclose(fit.params[1:] * units, plain.params[1:], rtol=1e-8)
        assert_allclose(fit.se[1:] * units, plain.se[1:], rtol=1e-8)


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "gamma"])
def test_raw_powers_in_an_array_give_the_curve_of_centred_ones(family, rows):
    data = sample(family, rows=rows)
    year, powers = np.rint(2010 + 10 * data.x.to_numpy())[:, None], np.arange(1, 4)
    raw, centred = pf.glm(year**powers, data.y, family), pf.glm((year - 2010) ** powers, data.y, family)
    assert_allclose(raw.predict(year[:50] ** powers), centred.predict()[:50], atol=1e-6)
    assert raw.se["x2"] == pytest.approx(centred.se["x2"], rel=1e-6)
    assert raw.robust_se()["x2"] == pytest.approx(centred.robust_se()["x2"], rel=1e-6)


@pytest.mark.parametrize("prior", [None, "weak"])
def test_a_response_with_a_huge_mean(prior):
    data = sample().assign(y=lambda d: np.rint(d.y * 1024) / 1024)
    fit, shifted = (pf.glm("y ~ x + g", data.assign(y=data.y + shift), prior=prior) for shift in (0, 2.0**30))
    assert_allclose(shifted.params[1:], fit.params[1:], atol=1e-6)
    assert_allclose(shifted.se, fit.se, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("prior", [None, "weak"])
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", "identity"),
        ("gaussian", "log"),
        ("gamma", "inverse"),
        ("inverse_gaussian", "log"),
        ("tweedie", "log"),
        ("quasipoisson", "sqrt"),
    ],
)
def test_predictions_follow_the_units_of_the_response(family, link, prior, unit):
    data = sample(family, link)
    fit, scaled = (pf.glm("y ~ x + g", data.assign(y=data.y * k), family, link=link, prior=prior) for k in (1, unit))
    assert_allclose(scaled.predict() / unit, fit.predict(), rtol=1e-6)


TERMS = [
    ["x", "z", "g"],
    ["x", "z", "x:z"],
    ["x", "g", "x:g", "z"],
    ["x", "I(x**2)", "I(x**3)", "z"],
    ["x", "z", "h", "x:z", "x:h", "z:h", "x:z:h"],
    ["g", "g:x", "z", "I(z**2)"],
    ["x", "flag", "x:flag"],
]
units = st.builds(lambda sign, power: sign * 10.0**power, st.sampled_from([-1, 1]), st.integers(-9, 9))
origins = st.sampled_from([0, 1, -37.5, 2000, 1e6])
families = st.sampled_from(["gaussian", "bernoulli", "poisson", "gamma", "negative_binomial"])
priors = st.sampled_from([None, "weak"])


@quick
@given(
    st.sampled_from(TERMS), families, priors, st.tuples(units, units), st.tuples(origins, origins), st.integers(0, 9)
)
def test_formula_predictions_ignore_units_origins_and_orders(terms, family, prior, unit, origin, seed):
    data, rng = sample(family, rows=150, seed=seed), np.random.default_rng(seed)
    moved = data.assign(x=(data.x + origin[0]) * unit[0], z=(data.z + origin[1]) * unit[1])
    shuffled = moved.iloc[rng.permutation(len(data)), rng.permutation(data.shape[1])]
    fit = pf.glm(f"y ~ {' + '.join(terms)}", data, family, prior=prior)
    other = pf.glm(f"y ~ {' + '.join(rng.permutation(terms))}", shuffled, family, prior=prior)
    assert_allclose(other.predict(moved), fit.predict(data), rtol=1e-6, atol=1e-7)


@quick
@given(families, priors, st.tuples(units, units, units), st.tuples(origins, origins, origins), st.integers(0, 9))
def test_array_predictions_ignore_units_origins_and_orders(family, prior, unit, origin, seed):
    data, rng = sample(family, rows=150, seed=seed), np.random.default_rng(seed)
    x, order = data[["x", "z", "flag"]].to_numpy(float), rng.permutation(len(data))
    moved = ((x + origin) * unit)[:, rng.permutation(3)]
    other = pf.glm(moved[order], data.y.to_numpy()[order], family, prior=prior)
    assert_allclose(other.predict(moved), pf.glm(x, data.y, family, prior=prior).predict(x), rtol=1e-6, atol=1e-7)
