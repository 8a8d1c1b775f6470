"""Root searches and weighted draws, against known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from priorfit.posterior.crossing import crossing
from priorfit.posterior.weights import normalised, pareto_smoothed, weighted_quantiles


def test_crossing_finds_roots_edges_and_endless_searches():
    functions = [lambda x: np.exp(x) - 50, lambda x: -x - 3, lambda x: -1 - np.sqrt(2 - x), lambda x: -1 - 1 / (1 + x)]

    def excess(x, which):
        return np.array([functions[k](at) for k, at in zip(which, x, strict=True)])

    with np.errstate(all="ignore"):
        roots = crossing(excess, np.zeros(4), excess(np.zeros(4), range(4)), np.array([1.0, -1, 0.7, 1]), 1e-8)
    assert_allclose(roots, [np.log(50), -3, 2, np.inf], rtol=1e-7)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_shape_is_recovered(shape):
    weights, found = pareto_smoothed(np.log(stats.genpareto(shape).ppf((np.arange(8000) + 0.5) / 8000)))
    assert found == pytest.approx(shape, abs=0.05)
    assert weights.sum() == pytest.approx(1)


def test_weighted_quantiles():
    x = np.random.default_rng(0).permutation(np.linspace(-6, 6, 2001))
    got = weighted_quantiles(np.array([x, 2 * x]), normalised(-x * x / 2), np.array([0.025, 0.6]))
    assert_allclose(got, np.outer([1, 2], stats.norm.ppf([0.025, 0.6])), atol=1e-4)
