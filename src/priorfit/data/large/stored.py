"""One column in a temporary file, in the batches in which it was read."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from priorfit.arrays import Array
from priorfit.data.columns import Column, Factor
from priorfit.data.large.spill import Handle, Spill, reader
from priorfit.data.reading.table import joined_factors


class Batch(NamedTuple):
    handle: Handle
    length: int  # may leave out a last row of totals
    empty: Array | None  # shows the type, unless the cells are text

    @classmethod
    def of(cls, column: Column, spill: Spill) -> "Batch":
        return cls(spill.put(column), len(column), None if isinstance(column, Factor) else column[:0].copy())


@dataclass(frozen=True)
class Stored:
    """The batches hold numbers, cells of text, or the codes of the levels of `kind`."""

    batches: Sequence[Batch]
    kind: Column | None = None  # with no rows; None for cells, which each batch codes in its own way

    @cached_property
    def starts(self) -> list[int]:
        return np.cumsum([0, *(batch.length for batch in self.batches)]).tolist()  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        """Yield each batch's values, and the number of its first row."""
        for batch, start in zip(self.batches, self.starts, strict=False):
            yield reader()(batch.handle)[: batch.length], start

    def rows(self, span: slice, read: Callable[[Handle], Any] | None = None) -> Column:
        """Return some rows, which are not copied if they lie in one batch of the right type."""
        read, starts = read or reader(), self.starts
        first, last = bisect(starts, span.start) - 1, bisect(starts, span.stop - 1) - 1
        parts = [
            read(self.batches[k].handle)[max(span.start - starts[k], 0) : min(span.stop, starts[k + 1]) - starts[k]]
            for k in range(first, last + 1)
        ]
        if self.kind is None:
            return joined_factors(parts)
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if isinstance(self.kind, Factor):
            return replace(self.kind, codes=joined)
        return joined.astype(self.kind.dtype, copy=False).view(self.kind.dtype)
