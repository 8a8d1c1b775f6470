"""The normal distribution, of the values or of their logarithms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorfit import priors
from priorfit.arrays import Floats
from priorfit.distributions.families.waiting import POSITIVE_VALUES
from priorfit.distributions.family import HALF_LOG_TAU, POSITIVE, REAL, Conjugacy, Family, Range, Solution, scipy_stats
from priorfit.distributions.pergroup import PerGroup, choose, in_any
from priorfit.distributions.sample import Sample


class Moments(NamedTuple):
    """`sd` divides by n."""

    n: PerGroup
    mean: PerGroup
    sd: PerGroup


def moments_of(sample: Sample) -> Moments:
    n = sample.n
    mean = sample.total(sample.y) / n
    sd = (sample.squares_about(mean) / n) ** 0.5
    # The mean's rounding error passes for a spread of about that size, and the squares can leave the range of floats.
    if in_any((sd <= 1e-9 * abs(mean) + 1e-140) | (sd > 1e140)):
        least, greatest = sample.extremes
        width = choose(least < greatest, greatest - least, 1.0)
        unit = sample.with_values((sample.y - sample.each_row(least)) / sample.each_row(width))
        centre = unit.total(unit.y) / n
        mean, sd = least + width * centre, width * (unit.squares_about(centre) / n) ** 0.5
    return Moments(n, mean, sd)


class Normal(Family):
    name = "normal"
    parameters: Mapping[str, Range] = {"mu": REAL, "sigma": POSITIVE}
    level = "mu"
    spread = scale = "sigma"
    separable = ("mu",)

    def summarise(self, sample: Sample) -> Moments:
        return moments_of(sample)

    def estimate(self, statistics: Moments) -> Solution:
        return statistics[1:], statistics.sd > 0

    def loglik(self, statistics: Moments, /, *theta: Floats) -> Floats:
        (n, mean, sd), (mu, sigma) = statistics, theta
        return np.asarray(-n * (HALF_LOG_TAU + np.log(sigma) + ((sd / sigma) ** 2 + ((mean - mu) / sigma) ** 2) / 2))

    def information(self, statistics: Moments, /, *theta: Floats) -> list[list[PerGroup]]:
        (n, mean, sd), (mu, sigma) = statistics, theta
        unit, z = n / sigma**2, (mean - mu) / sigma
        return [[unit, 2 * z * unit], [2 * z * unit, (3 * (z * z + (sd / sigma) ** 2) - 1) * unit]]

    def conjugacy(
        self, statistics: Any, name: str, prior: priors.Univariate, known: Mapping[str, float]
    ) -> Conjugacy | None:
        if name != "mu" or not isinstance(prior, priors.Normal):
            return None
        n, worth = statistics.n, np.square(known["sigma"] / prior.scale)
        pooled = choose(n > 0, statistics.mean / (1 + worth / n) + prior.loc / (1 + n / worth), prior.loc)
        scale = 1 / np.hypot(1 / prior.scale, n**0.5 / known["sigma"])
        return Conjugacy({"loc": pooled, "scale": scale}, worth)

    def exact_interval(self, statistics: Moments, known: Mapping[str, float], tail: float) -> dict[str, Any] | None:
        (n, mean, sd), tails = statistics, np.array([[tail], [1 - tail]])
        if "sigma" in known:
            return {"mu": mean + special.ndtri(tails) * known["sigma"] / n**0.5}
        if in_any((n < 2) & (sd > 0)):  # fractional weights leave no degrees of freedom
            return None
        df, spread = (n, np.hypot(sd, mean - known["mu"])) if "mu" in known else (n - 1, sd)
        return {
            "mu": mean + special.stdtrit(df, tails) * sd / df**0.5,
            "sigma": spread * np.sqrt(n / special.chdtri(df, tails)),
        }

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        return np.asarray(special.log_ndtr((theta[0] - y if above else y - theta[0]) / theta[1]))

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().norm, theta


class LogNormal(Normal):
    name = "lognormal"
    support = POSITIVE_VALUES

    def summarise(self, sample: Sample) -> Moments:
        return moments_of(sample.with_values(np.log(sample.y)))

    def loglik(self, statistics: Moments, /, *theta: Floats) -> Floats:
        return np.asarray(super().loglik(statistics, *theta) - statistics.n * statistics.mean)

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        return super().log_tail(np.log(y), size, above, *theta)

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().lognorm, (theta[1], 0, np.exp(theta[0]))
