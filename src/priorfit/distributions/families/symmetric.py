"""Symmetric distributions with heavier tails than the normal's. None has a summary shorter than its rows."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.distributions.families.normal import moments_of
from priorfit.distributions.family import (
    HALF_LOG_TAU,
    POSITIVE,
    POSITIVE_OR_INFINITE,
    REAL,
    Family,
    Range,
    Solution,
    scipy_stats,
)
from priorfit.distributions.pergroup import PerGroup, choose, in_any
from priorfit.distributions.sample import Sample
from priorfit.special import log_gamma_remainder

_MOST_STEPS = 25


class Symmetric(Family):
    parameters: Mapping[str, Range] = {"loc": REAL, "scale": POSITIVE}
    level = "loc"
    spread = scale = "scale"

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        *shapes, loc, scale = theta
        return self.standard_logcdf((loc - y if above else y - loc) / scale, *shapes)

    @abstractmethod
    def standard_logcdf(self, z: Floats, *shapes: Floats) -> Floats: ...


def _distance(rows: Sample, loc: PerGroup) -> Floats:
    residuals = rows.y - loc
    return np.asarray(np.abs(residuals, residuals))


def _total_distance(sample: Sample, loc: PerGroup) -> PerGroup:
    return sample.sums(lambda rows, loc: (_distance(rows, loc),), loc)[0]


class Laplace(Symmetric):
    name = "laplace"
    separable = ("loc",)
    kinked = "loc"

    def estimate(self, statistics: Sample) -> Solution:
        loc = statistics.median()
        scale = _total_distance(statistics, loc) / statistics.n
        return (loc, scale), scale > 0

    def loglik(self, statistics: Sample, /, *theta: Floats) -> Floats:
        return np.asarray(-statistics.n * np.log(2 * theta[1]) - statistics.sum_at(_distance, theta[0]) / theta[1])

    def information(self, statistics: Sample, /, *theta: Floats) -> list[list[PerGroup]]:
        # All the curvature in loc sits in the corners, so its expected value stands in for it.
        (loc, scale), n = theta, statistics.n
        distance = statistics.sum_at(_distance, loc[None])[0]
        return [[n / scale**2, 0 * scale], [0 * scale, (2 * distance / scale - n) / scale**2]]

    def standard_logcdf(self, z: Floats, *shapes: Floats) -> Floats:
        return np.where(z < 0, z - math.log(2), np.log1p(-0.5 * np.exp(-z)))

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().laplace, theta


def _logistic_scores(rows: Sample, loc: PerGroup, scale: PerGroup) -> tuple[Floats, ...]:
    half = (rows.y - loc) * (0.5 / scale)
    pull = np.tanh(half)
    weight = 1 - pull * pull
    moment = weight * half
    return pull, pull * half, weight, moment, moment * half


class Logistic(Symmetric):
    name = "logistic"

    def estimate(self, statistics: Sample) -> Solution:
        n, mean, sd = moments_of(statistics)
        loc, scale = mean, sd * (3**0.5 / math.pi)
        for _ in range(_MOST_STEPS):
            # Newton's method in the intercept and slope of the standardised value, in which the likelihood is concave.
            pull, stretch, weight, moment, square = statistics.sums(_logistic_scores, loc, scale)
            excess, curvature = n - 2 * stretch, n + 2 * square
            determinant = weight / 2 * curvature - moment * moment
            shift = (curvature * pull + moment * excess) / determinant
            slope = (moment * pull + weight / 2 * excess) / determinant
            scale = scale / (1 + slope)
            loc = loc + shift * scale
            change = abs(shift) + abs(slope)
            if not in_any(change > 1e-7):
                break
        solved = (change <= 1e-7) & (scale > 0)
        return (choose(solved, loc, mean), choose(solved, scale, sd)), solved

    def loglik(self, statistics: Sample, /, *theta: Floats) -> Floats:
        def surprise(rows: Sample, loc: Floats, scale: Floats) -> Floats:
            z = _distance(rows, loc) / scale
            return np.asarray(z + 2 * np.log1p(np.exp(-z)))

        return np.asarray(-statistics.n * np.log(theta[1]) - statistics.sum_at(surprise, *theta))

    def standard_logcdf(self, z: Floats, *shapes: Floats) -> Floats:
        return np.asarray(special.log_expit(z))

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().logistic, theta


class StudentT(Symmetric):
    name = "student_t"
    parameters: Mapping[str, Range] = {"df": POSITIVE_OR_INFINITE, "loc": REAL, "scale": POSITIVE}

    def estimate(self, statistics: Sample) -> Solution:
        loc = statistics.median()
        typical = statistics.with_values(abs(statistics.y - statistics.each_row(loc))).median()
        average = _total_distance(statistics, loc) / statistics.n
        # The average distance is 1.18 times the typical one in a normal sample, and more in a heavier-tailed one.
        df = np.clip(0.7 / np.maximum(average / typical - 1.18, 0) + 1, 1, 20)
        return (df, loc, choose(typical > 0, typical / special.stdtrit(df, 0.75), average)), False

    def loglik(self, statistics: Sample, /, *theta: Floats) -> Floats:
        df, loc, scale = np.minimum(theta[0], 1e30), *theta[1:]
        stirling = log_gamma_remainder(np.array([df + 1, df]) / 2)
        constant = df / 2 * np.log1p(1 / df) - 0.5 + stirling[0] - stirling[1] - HALF_LOG_TAU - np.log(scale)
        tails = statistics.sum_at(lambda rows, at, k: np.log1p(np.square((rows.y - at) * k)), loc, df**-0.5 / scale)
        return np.asarray(statistics.n * constant - (df + 1) / 2 * tails)

    def standard_logcdf(self, z: Floats, *shapes: Floats) -> Floats:
        thin = special.stdtr(shapes[0], -np.abs(z))
        return np.asarray(np.where(z < 0, np.log(thin), np.log1p(-thin)))

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().t, theta

    def limit_name(self, name: str) -> str:
        return "normal"
