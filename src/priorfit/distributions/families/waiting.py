"""The waiting times of a Poisson process: to its first event, and to a later one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.distributions.families.events import Events, RateFamily
from priorfit.distributions.family import (
    HALF_LOG_TAU,
    POSITIVE,
    Family,
    Range,
    Solution,
    Support,
    divergence,
    log_complement,
    log_of_tail,
    scipy_stats,
)
from priorfit.distributions.pergroup import PerGroup, choose, in_any
from priorfit.distributions.sample import Sample
from priorfit.special import log_gamma_remainder

POSITIVE_VALUES = Support(
    "greater than 0", 0, hint="A value that was only too small to measure is left-censored at the limit of detection."
)


class Exponential(RateFamily):
    name = "exponential"
    parameters: Mapping[str, Range] = {"rate": POSITIVE}
    support = Support("0 or more", 0, closed=True)
    is_level_inverse = True

    def summarise(self, sample: Sample) -> Events:
        return Events(sample.n, sample.total(sample.y))

    def with_survivors(self, statistics: Events, survivors: Sample) -> Events:
        return Events(statistics.events, np.maximum(statistics.exposure + survivors.total(survivors.y), 0))

    def loglik(self, statistics: Events, /, *theta: Floats) -> Floats:
        return np.asarray(special.xlogy(statistics.events, theta[0]) - theta[0] * statistics.exposure)

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        return -theta[0] * y if above else log_complement(-theta[0] * y)

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().expon, (0, np.divide(1, theta[0]))


class Means(NamedTuple):
    """`gap` is the log of the mean less the mean of the logs."""

    n: PerGroup
    mean: PerGroup
    gap: PerGroup


def means_of(sample: Sample) -> Means:
    n = sample.n
    mean = sample.total(sample.y) / n
    log_mean = np.log(mean)
    gap = log_mean - sample.sums(lambda rows: (np.log(rows.y),))[0] / n
    if in_any(gap < 1e-4 * (1 + abs(log_mean))):  # the subtraction has cancelled, so sum terms that are each positive
        least, greatest = sample.extremes
        mean = choose(least == greatest, least, mean)
        gap = sample.sums(lambda rows, mean: (divergence(rows.y / mean),), mean)[0] / n
    return Means(n, mean, gap)


def mean_log_kernel(statistics: Means, shape: Floats, mean: Floats) -> Floats:
    """Return the average log density of a gamma distribution with this shape and mean."""
    constant = 0.5 * np.log(shape) - HALF_LOG_TAU - log_gamma_remainder(shape)
    misfit = shape * (statistics.gap + divergence(statistics.mean / mean))
    return np.asarray(constant - misfit - np.log(statistics.mean) + statistics.gap)


class Gamma(Family):
    name = "gamma"
    parameters: Mapping[str, Range] = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE_VALUES
    level = scale = "scale"
    spread = "shape"

    def summarise(self, sample: Sample) -> Means:
        return means_of(sample)

    def estimate(self, statistics: Means) -> Solution:
        _, mean, gap = statistics
        # Solve log(shape) - digamma(shape) = gap. The start is within 1.5%, and Newton's method on the reciprocal of
        # the shape, in which the equation is nearly linear, reaches rounding error in three steps.
        shape = (3 - gap + ((gap - 3) ** 2 + 24 * gap) ** 0.5) / (12 * gap)
        slope = shape * (shape * special.zeta(2, shape) - 1)
        for step in range(3):
            shape = 1 / (1 / shape - (np.log(shape) - special.digamma(shape) - gap) / slope)
            if not step:
                slope = shape * (shape * special.zeta(2, shape) - 1)
        # For a large shape that equation cancels, and its series, cut after two terms, is the more accurate.
        shape = choose(gap < 3e-4, (3 + (9 + 12 * gap) ** 0.5) / (12 * gap), shape)
        return (shape, mean / shape), shape < np.inf

    def loglik(self, statistics: Means, /, *theta: Floats) -> Floats:
        return np.asarray(statistics.n * mean_log_kernel(statistics, theta[0], theta[0] * theta[1]))

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        shape, x = theta[0], y / theta[1]
        return log_of_tail(
            (special.gammaincc if above else special.gammainc)(shape, x),
            lambda: (shape - above) * np.log(x) - x - special.gammaln(shape + (not above)),
            lambda: (shape - 1) / (x + 1) if above else x / (shape + 1),
        )

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().gamma, (theta[0], 0, theta[1])
