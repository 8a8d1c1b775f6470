"""Distributions of independent trials that each succeed with probability p."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.distributions.families.events import log_poisson, saturated, shortfall
from priorfit.distributions.family import (
    PROBABILITY,
    Conjugacy,
    Family,
    Range,
    Solution,
    Support,
    beta_above,
    log_complement,
    log_of_tail,
    scipy_stats,
)
from priorfit.distributions.pergroup import PerGroup
from priorfit.distributions.sample import Sample
from priorfit.priors import Beta, Univariate


class Outcomes(NamedTuple):
    """`peak` is the log-likelihood at its maximum, or None if that has no constant."""

    successes: PerGroup
    failures: PerGroup
    peak: PerGroup = None


def _log_binomial(successes: Floats, trials: Floats, p: Floats) -> PerGroup:
    return log_poisson(successes, trials * p) + log_poisson(trials - successes, trials * (1 - p)) - saturated(trials)


class Bernoulli(Family):
    name = "bernoulli"
    parameters: Mapping[str, Range] = {"p": PROBABILITY}
    support = Support("0 or 1", 0, 1, closed=True, discrete=True)
    level = "p"
    trial = "observation"

    def summarise(self, sample: Sample) -> Outcomes:
        successes = sample.total(sample.y)
        return Outcomes(successes, sample.n - successes if sample.weights is None else sample.total(1 - sample.y))

    def estimate(self, statistics: Outcomes) -> Solution:
        p = statistics.successes / (statistics.successes + statistics.failures)
        return (p,), p >= 0

    def loglik(self, statistics: Outcomes, /, *theta: Floats) -> Floats:
        (successes, failures, peak), (p,) = statistics, theta
        trials = successes + failures
        if peak is None:
            peak = np.nan_to_num(
                special.xlogy(successes, successes / trials) + special.xlogy(failures, failures / trials)
            )
        return np.asarray(peak - shortfall(successes, trials * p) - shortfall(failures, trials * (1 - p)))

    def information(self, statistics: Outcomes, /, *theta: Floats) -> list[list[PerGroup]]:
        return [[statistics.successes / theta[0] ** 2 + statistics.failures / (1 - theta[0]) ** 2]]

    def conjugacy(self, statistics: Any, name: str, prior: Univariate, known: Mapping[str, float]) -> Conjugacy | None:
        if not isinstance(prior, Beta):
            return None
        arguments = {"a": prior.a + statistics.successes, "b": prior.b + statistics.failures}
        return Conjugacy(arguments, prior.a + prior.b, self.trial)

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        trials, (p,) = 1.0 if size is None else size, theta
        edge, odds = (y + 1, p / (1 - p)) if above else (y, (1 - p) / p)
        beyond = trials - edge if above else edge
        tail = (special.betainc if above else beta_above)(y + 1, trials - y, p)
        return log_of_tail(
            tail, lambda: _log_binomial(edge, trials + 0 * y, p), lambda: odds * beyond / (trials - beyond + 1)
        )

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().bernoulli, theta


class Binomial(Bernoulli):
    name = "binomial"
    support = Support("a whole number of successes, 0 or more", 0, closed=True, discrete=True)
    size_name = "trials"
    trial = "trial"

    def summarise(self, sample: Sample) -> Outcomes:
        successes, failures = sample.sums(lambda rows: (rows.y, rows.size - rows.y))
        p = np.nan_to_num(successes / (successes + failures))
        return Outcomes(successes, failures, *sample.sums(lambda rows, p: (_log_binomial(rows.y, rows.size, p),), p))

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().binom, (size, *theta)


class Geometric(Bernoulli):
    """The number of trials up to and including the first success."""

    name = "geometric"
    parameters: Mapping[str, Range] = {"p": Range(0.0, 1.0, (1.0,))}
    support = Support(
        "a whole number of trials, 1 or more", 1, math.inf, True, True, "If y counts failures before a success, add 1."
    )
    trial = "trial"
    is_level_inverse = True

    def summarise(self, sample: Sample) -> Outcomes:
        return Outcomes(sample.n, sample.total(sample.y - 1))

    def with_survivors(self, statistics: Outcomes, survivors: Sample) -> Outcomes:
        return Outcomes(statistics.successes, np.maximum(statistics.failures + survivors.total(survivors.y), 0))

    def estimate(self, statistics: Outcomes) -> Solution:
        (p,), _ = super().estimate(statistics)
        return (p,), p > 0

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        survival: Floats = special.xlog1py(y, -theta[0])
        return survival if above else log_complement(survival)

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return scipy_stats().geom, theta
