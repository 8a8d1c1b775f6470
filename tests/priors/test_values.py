"""Priors are immutable values with normalised densities."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import priorfit as pf

PEERS = {
    pf.Normal(1, 2): stats.norm(1, 2),
    pf.Laplace(-1, 0.5): stats.laplace(-1, 0.5),
    pf.StudentT(3, 1, 2): stats.t(3, 1, 2),
    pf.Cauchy(0, 2.5): stats.cauchy(0, 2.5),
    pf.Beta(2, 5): stats.beta(2, 5),
    pf.Gamma(3, 2): stats.gamma(3, scale=0.5),
    pf.InverseGamma(3, 2): stats.invgamma(3, scale=2),
    pf.LogNormal(0.5, 0.3): stats.lognorm(0.3, scale=np.exp(0.5)),
    pf.Pareto(2, 0.1): stats.pareto(2, scale=0.1),
}
OTHERS = [
    pf.Flat(),
    pf.Normal([0, 1], 2, lower=0),
    pf.Normal({"age": 1}, 2),
    pf.Dirichlet([1, 2]),
    pf.MultivariateNormal([0, 1], [[2, 1], [1, 2]]),
]


@pytest.mark.parametrize("prior", PEERS, ids=repr)
def test_the_density_and_its_derivatives(prior):
    x, step, logpdf = np.array([0.2, 0.5, 0.9]), 1e-4, PEERS[prior].logpdf
    assert_allclose(prior.logpdf([-1, *x]), logpdf([-1, *x]))
    first, second = prior.derivatives(x)
    assert_allclose(first, (logpdf(x + step) - logpdf(x - step)) / (2 * step), atol=1e-6, rtol=1e-5)
    assert_allclose(second, (logpdf(x + step) - 2 * logpdf(x) + logpdf(x - step)) / step**2, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize(
    "prior",
    [pf.Normal(0, 1, lower=40, upper=41), pf.Cauchy(0, 1, lower=0, upper=3), pf.Flat(lower=1, upper=5)],
    ids=repr,
)
def test_a_truncated_density_integrates_to_one(prior):
    assert_allclose(integrate.quad(lambda x: np.exp(prior.logpdf(x)), prior.lower, prior.upper)[0], 1)
    assert prior.logpdf(prior.upper + 1) == -np.inf


@pytest.mark.parametrize("prior", [*PEERS, *OTHERS], ids=repr)
def test_a_prior_is_a_value(prior):
    copy = pickle.loads(pickle.dumps(prior))
    assert (copy, hash(copy)) == (prior, hash(prior))
    assert [*PEERS, *OTHERS].count(copy) == 1
    with pytest.raises(AttributeError):
        prior.lower = 0


@pytest.mark.parametrize("prior", [*PEERS, *OTHERS[:-1]], ids=repr)
def test_a_prior_shows_as_the_call_that_makes_it(prior):
    assert eval(f"pf.{prior!r}") == prior


def test_a_prior_does_not_follow_the_array_that_it_was_given():
    scales = np.array([1.0, 2.0])
    prior = pf.Normal(0, scales)
    scales[0] = 9
    assert prior == pf.Normal(0.0, [1, 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pf.Normal(0, 0), "scale of a Normal"),
        (lambda: pf.Normal(np.nan, 1), "loc of a Normal"),
        (lambda: pf.Laplace(0, [1, -1]), "scale of a Laplace"),
        (lambda: pf.Beta(0, 1), "a of a Beta"),
        (lambda: pf.Normal(0, 1, lower=2, upper=1), "lower < upper"),
        (lambda: pf.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(pf.InputError, match=message):
        make()
