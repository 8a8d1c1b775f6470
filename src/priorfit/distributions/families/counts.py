"""Distributions of a count of events, whose mean is proportional to the exposure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.distributions.families.events import Events, RateFamily, log_poisson, saturated, shortfall
from priorfit.distributions.family import (
    NON_NEGATIVE,
    POSITIVE_OR_INFINITE,
    Family,
    Range,
    Solution,
    Support,
    beta_above,
    divergence,
    log_of_tail,
    scipy_stats,
)
from priorfit.distributions.pergroup import choose
from priorfit.distributions.sample import Sample
from priorfit.priors import Gamma
from priorfit.special import log_gamma_remainder

_COUNT = Support("a whole number, 0 or more", 0, closed=True, discrete=True)
_AS_GOOD_AS_INFINITE = 1e100


def _mean(rate: Any, exposure: Any) -> Any:
    return rate if exposure is None else rate * exposure


def _events(sample: Sample) -> Events:
    return Events(sample.total(sample.y), sample.n if sample.size is None else sample.total(sample.size))


class Poisson(RateFamily):
    name = "poisson"
    parameters: Mapping[str, Range] = {"rate": NON_NEGATIVE}
    support = _COUNT
    size_name = "exposure"

    def summarise(self, sample: Sample) -> Events:
        events, exposure, _ = _events(sample)
        rate = choose(exposure > 0, events / exposure, 0.0)
        return Events(events, exposure, *sample.sums(lambda rows, r: (log_poisson(rows.y, _mean(r, rows.size)),), rate))

    def loglik(self, statistics: Events, /, *theta: Floats) -> Floats:
        return np.asarray(statistics.peak - shortfall(statistics.events, theta[0] * statistics.exposure))

    def worth(self, prior: Gamma) -> tuple[float, str]:
        return prior.rate, "unit-exposure observation"

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        mean = _mean(theta[0], size)
        if above:
            return log_of_tail(special.gammainc(y + 1, mean), lambda: log_poisson(y + 1, mean), lambda: mean / (y + 2))
        return log_of_tail(special.gammaincc(y + 1, mean), lambda: log_poisson(y, mean), lambda: y / mean)

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().poisson, (_mean(theta[0], size),)


def _log_negative_binomial(y: Floats, mean: Floats, theta: Floats) -> Floats:
    theta = np.minimum(theta, _AS_GOOD_AS_INFINITE)
    ratio = (y + theta) / (mean + theta)
    peak = saturated(y) - 0.5 * np.log1p(y / theta) + log_gamma_remainder(y + theta) - log_gamma_remainder(theta)
    return np.asarray(peak - shortfall(y, mean * ratio) - theta * divergence(ratio))


class NegativeBinomial(Family):
    """Counts with variance `mu + mu ** 2 / theta`."""

    name = "negative_binomial"
    parameters: Mapping[str, Range] = {"mu": NON_NEGATIVE, "theta": POSITIVE_OR_INFINITE}
    support = _COUNT
    size_name = "exposure"
    level = "mu"
    separable = ("mu",)

    def summarise(self, sample: Sample) -> Sample:
        return sample.merged()

    def estimate(self, statistics: Sample) -> Solution:
        events, exposure, _ = _events(statistics)
        mu = events / exposure

        def moments(rows: Sample, mu: Any) -> tuple[Floats, Floats]:
            mean = _mean(mu, rows.size) + 0 * rows.y
            return (rows.y - mean) ** 2 - rows.y, mean * mean

        excess, squares = statistics.sums(moments, mu)
        # With equal exposures, theta is finite exactly when the variance exceeds the mean.
        is_poisson = (mu == 0) | ((excess <= 1e-12 * events) & (mu > 0) & (statistics.size is None))
        return (mu, choose(is_poisson, np.inf, choose(excess > 0, squares / excess, 1.0))), is_poisson

    def loglik(self, statistics: Sample, /, *theta: Floats) -> Floats:
        return statistics.sum_at(lambda rows, mu, t: _log_negative_binomial(rows.y, _mean(mu, rows.size), t), *theta)

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        mean, shape = _mean(theta[0], size), np.minimum(theta[1], 1e20)
        share = mean / (mean + shape)
        return log_of_tail(
            (special.betainc if above else beta_above)(y + 1, shape, share),
            lambda: _log_negative_binomial(y + above, mean, shape),
            lambda: share * (y + 1 + shape) / (y + 2) if above else y / (share * np.maximum(y - 1 + shape, shape)),
        )

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        mean = _mean(theta[0], size)
        if np.all(np.isinf(theta[1])):
            return scipy_stats().poisson, (mean,)
        shape = np.minimum(theta[1], 1e8 * (1 + mean))  # beyond this, SciPy's p cannot hold the mean
        return scipy_stats().nbinom, (shape, shape / (shape + mean))

    def limit_name(self, name: str) -> str:
        return "Poisson"
