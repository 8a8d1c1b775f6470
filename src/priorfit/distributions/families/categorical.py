"""The categorical distribution. Its rows hold level codes, and it has a parameter for each level."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.distributions.family import PROBABILITY, Family, Solution, Support, scipy_stats
from priorfit.distributions.sample import Sample
from priorfit.errors import InputError


class Tally(NamedTuple):
    """`counts` has the shape (levels, groups)."""

    counts: Floats


class Categorical(Family):
    name = "categorical"
    support = Support("one of the levels", 0, closed=True, discrete=True)

    def __init__(self, levels: Sequence[Any]) -> None:
        self.parameters = dict.fromkeys(levels, PROBABILITY)

    def summarise(self, sample: Sample) -> Tally:
        cells = sample.y.astype(np.intp)
        if sample.codes is not None:
            cells = cells * sample.groups + sample.codes
        counts = np.bincount(cells, sample.weights, len(self.parameters) * sample.groups)
        return Tally(counts.reshape(-1, sample.groups).astype(float))

    def estimate(self, statistics: Tally) -> Solution:
        n = statistics.counts.sum(axis=0)
        return statistics.counts / n, n > 0

    def loglik(self, statistics: Tally, /, *theta: Floats) -> Floats:
        return np.asarray(special.xlogy(statistics.counts[:, None], theta).sum(axis=0))

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        raise InputError("A categorical distribution has no order, so it cannot be censored or truncated.")

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        if np.ndim(theta[0]):
            return scipy_stats().multinomial, (1, np.stack(theta, axis=-1))
        is_whole = all(type(level) is int for level in self.parameters)
        return scipy_stats().rv_discrete(values=(list(self.parameters) if is_whole else range(len(theta)), theta)), ()
