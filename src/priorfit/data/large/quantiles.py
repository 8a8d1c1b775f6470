"""Exact quantiles of a column in parts, from one range of its values at a time."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from priorfit.arrays import Floats, Integers
from priorfit.data.large.parts import Parts

MOST_AT_ONCE = 2_000_000


class Quantiles:
    """Of all the values, or of the `distinct` ones."""

    def __init__(self, sorted_parts: Parts[tuple[Floats, Integers]], distinct: bool) -> None:
        """Each part holds its distinct values in order, and how often each occurs."""
        self._parts, self._distinct = sorted_parts, distinct
        # Between two of these marks, a part has at most `step` values.
        step = max(MOST_AT_ONCE // (4 * len(sorted_parts)), 1)
        marks = np.sort(np.concatenate(sorted_parts.each(lambda part: part[0][step - 1 :: step].copy())))
        apart = max(MOST_AT_ONCE // step, 1)
        self._edges = [-np.inf, *np.unique(marks[apart::apart]), np.inf]
        self._range: Callable[[int], tuple[Floats, Integers]] = lru_cache(1)(self._fetch)
        self._ends = np.cumsum([self._range(k)[1][-1:].sum() for k in range(len(self._edges) - 1)])
        self.count = int(self._ends[-1])

    def at(self, shares: Floats) -> Floats:
        """Interpolate between the order statistics, as `np.quantile` does."""
        places = np.asarray(shares, dtype=float) * (self.count - 1)
        below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
        ranks = np.union1d(below, above)
        values = np.array([self._ranked(rank) for rank in ranks])
        low, high = values[np.searchsorted(ranks, below)], values[np.searchsorted(ranks, above)]
        return np.asarray(low + (high - low) * (places - below))

    def _ranked(self, rank: int) -> float:
        k = int(np.searchsorted(self._ends, rank, "right"))
        values, ends = self._range(k)
        return float(values[np.searchsorted(ends, rank - (self._ends[k] - ends[-1]), "right")])

    def _fetch(self, k: int) -> tuple[Floats, Integers]:
        """Return the distinct values in one range, and the rank within it that follows each."""
        edges = self._edges[k : k + 2]

        def within(part: tuple[Floats, Integers]) -> Floats:
            span = slice(*np.searchsorted(part[0], edges))
            return np.array([part[0][span], part[1][span]])

        values, counts = np.hstack(self._parts.each(within))
        if self._distinct:
            values = np.unique(values)
            return values, np.arange(1, len(values) + 1)
        order = np.argsort(values)
        return values[order], np.cumsum(counts[order].astype(np.int64))
