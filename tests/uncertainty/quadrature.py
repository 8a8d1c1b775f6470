"""Exact posteriors on a grid, written with SciPy's densities and none of the library's code."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats


def axis(centre, near, far, count=161, lower=-np.inf, upper=np.inf):
    """Points that are dense within `near` of the centre, and reach out to `far`."""
    ends = np.arcsinh((np.clip([centre - far, centre + far], lower, upper) - centre) / near)
    return np.clip(centre + near * np.sinh(np.linspace(*ends, count)), lower, upper)


def masses(log_density, *axes):
    logs = log_density(*np.meshgrid(*axes, indexing="ij", sparse=True))
    mass = np.exp(logs - np.nanmax(logs))
    for cell in np.meshgrid(*map(widths, axes), indexing="ij", sparse=True):
        mass = np.nan_to_num(mass) * cell
    return mass / mass.sum()


def widths(points):
    return np.diff(np.concatenate([points[:1], (points[1:] + points[:-1]) / 2, points[-1:]]))


def central(log_density, *axes):
    """The 95% interval of each axis."""
    mass, ends = masses(log_density, *axes), []
    for k, points in enumerate(axes):
        marginal = mass.sum(axis=tuple(other for other in range(len(axes)) if other != k))
        ends.append(
            np.interp([0.025, 0.975], np.cumsum(np.append(0, marginal)), points[0] + np.cumsum([0, *widths(points)]))
        )
    return np.array(ends)


def assert_near(got, exact, share=0.05):
    got, exact = np.reshape(np.asarray(got), (-1, 2)), np.reshape(exact, (-1, 2))
    assert_allclose((got - exact) / np.diff(exact), 0, atol=share)


def logistic(y, eta, trials=1):
    return (y * eta - trials * np.logaddexp(0, eta)).sum(axis=-1)


def predictor(intercept, slope, x):
    return intercept[..., None] + slope[..., None] * x


def log_likelihood(family, y, eta, spread):
    """`spread` is sigma, or the root of the dispersion, or one over the root of theta."""
    mean = np.exp(eta)
    match family:
        case "gaussian":
            return stats.norm.logpdf(y, eta, spread)
        case "gamma":
            return stats.gamma.logpdf(y, spread**-2, scale=mean * spread**2)
        case "inverse_gaussian":
            return stats.invgauss.logpdf(y, mean * spread**2, scale=spread**-2)
        case "negative_binomial":
            return stats.nbinom.logpmf(y, spread**-2, 1 / (1 + mean * spread**2))
        case "tweedie":  # of power 1.5: a Poisson number of exponential amounts
            rate, scale = 2 * mean**0.5 / spread**2, spread**2 * mean**0.5 / 2
            root = 2 * np.sqrt(rate * y / scale)
            amounts = np.log(special.i1e(root) * root / 2 / y) + root - y / scale
            return np.where(y > 0, amounts, 0) - rate
    raise ValueError(family)
