"""The likelihood of a number of events, in a form that keeps its digits at any count."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from priorfit.arrays import Floats
from priorfit.distributions.family import HALF_LOG_TAU, Conjugacy, Family, Solution, divergence
from priorfit.distributions.pergroup import PerGroup
from priorfit.priors import Gamma, Univariate
from priorfit.special import log_gamma_remainder


def shortfall(count: PerGroup, expected: PerGroup) -> PerGroup:
    """Return how far the Poisson log-probability of `count` falls short of its maximum."""
    return np.where(count > 0, count * divergence(expected / count), expected)


def saturated(count: PerGroup) -> PerGroup:
    """Return the Poisson log-probability of `count` when it is also the mean."""
    largest = np.max(count, initial=0)
    if np.size(count) > 2 * largest + 2:  # whole numbers, so a table is quicker
        return saturated(np.arange(largest + 1)).take(count.astype(np.intp))
    return np.where(count > 0, -0.5 * np.log(count) - HALF_LOG_TAU - log_gamma_remainder(count), 0.0)


def log_poisson(count: PerGroup, expected: PerGroup) -> PerGroup:
    return saturated(count) - shortfall(count, expected)


class Events(NamedTuple):
    """`peak` is the log-likelihood at the rate `events / exposure`, or None if that has no constant."""

    events: PerGroup
    exposure: PerGroup
    peak: PerGroup = None


class RateFamily(Family):
    """A distribution whose likelihood is proportional to `rate ** events * exp(-rate * exposure)`."""

    level = "rate"

    def estimate(self, statistics: Events) -> Solution:
        rate = statistics.events / statistics.exposure
        return (rate,), (rate < np.inf) & (rate >= 0 if self.support.discrete else rate > 0)

    def information(self, statistics: Events, /, *theta: Floats) -> list[list[PerGroup]]:
        return [[statistics.events / theta[0] / theta[0]]]

    def conjugacy(self, statistics: Any, name: str, prior: Univariate, known: Mapping[str, float]) -> Conjugacy | None:
        if not isinstance(prior, Gamma):
            return None
        arguments = {"shape": prior.shape + statistics.events, "rate": prior.rate + statistics.exposure}
        return Conjugacy(arguments, *self.worth(prior))

    def worth(self, prior: Gamma) -> tuple[float, str]:
        return prior.shape, "observation"
