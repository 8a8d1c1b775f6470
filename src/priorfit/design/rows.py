"""The source of a regression's rows: it maps a function over blocks, and the solver never learns where they live."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from priorfit.arrays import Floats, Sparse
from priorfit.data.observations import Observations
from priorfit.data.threads import map_items, map_runs, own_cores, slices
from priorfit.design.accumulator import GramAccumulator, Shape
from priorfit.design.block import Block
from priorfit.design.design import Design, WhitenedDesign
from priorfit.design.gram import Gram

R = TypeVar("R")

_CELLS_IN_CACHE = 200_000
_SMALL_CELLS = 100_000


class Chunk(NamedTuple):
    x: Block
    observed: Observations
    positions: slice

    def predictor(self, coef: Floats) -> Floats:
        eta = self.x.times(coef)
        if self.observed.offset is not None:
            eta += self.observed.offset
        return eta


def block_slices(shape: Shape) -> list[slice]:
    """Cut a design into blocks that stay in cache, yet are long enough to make `X' W X` efficient."""
    size = min(max(_CELLS_IN_CACHE // max(shape.dense, 1), min(2 * shape.dense, 2048)), 32_768)
    return [slice(0, shape.rows)] if shape.rows <= size else slices(shape.rows, size)


class Rows:
    """Rows in memory. A small design is built once and kept; a large one is built block by block in each pass."""

    def __init__(self, design: Design, observed: Observations) -> None:
        self.design, self.observed, self.shape = design, observed, design.shape
        self.is_small = self.shape.rows * (self.shape.dense + self.shape.entries) <= _SMALL_CELLS
        self._snapshot: list[Chunk] | None = None
        self._parts: list[tuple[slice, Sparse | None, Observations]] = []
        if self.is_small:
            whole = slice(0, self.shape.rows)
            copied = observed.mapped(np.ndarray.copy)
            self._snapshot = [Chunk(design.block(whole, design.sparse_part(whole)), copied, whole)]
        else:
            parts = block_slices(self.shape)
            sparse = map_items(design.sparse_part, parts) if self.shape.sparse else [None] * len(parts)
            self._parts = [(rows, part, observed.take(rows)) for rows, part in zip(parts, sparse, strict=True)]

    def map(self, function: Callable[[Iterable[Chunk]], R]) -> list[R]:
        """Call `function` on runs of consecutive chunks that cover the rows, and return its results in order."""
        if self._snapshot:
            return [function(self._snapshot)]

        def on_run(run: Sequence[tuple[slice, Sparse | None, Observations]]) -> R:
            return function(Chunk(self.design.block(rows, sparse), observed, rows) for rows, sparse, observed in run)

        return map_runs(on_run, self._parts)

    def each(self, function: Callable[[Chunk], R]) -> list[R]:
        return [result for run in self.map(lambda chunks: [function(chunk) for chunk in chunks]) for result in run]

    def sum(self, function: Callable[[Chunk], Any]) -> Any:
        return reduce(add, self.map(lambda chunks: reduce(add, map(function, chunks))))

    def gram(self, weights: Callable[[Chunk], Floats]) -> Gram:
        """Return `X' W X`."""

        def on_run(chunks: Iterable[Chunk]) -> Gram:
            total = GramAccumulator(self.shape)
            for chunk in chunks:
                total.add(chunk.x, weights(chunk))
            return total.result()

        return reduce(add, self.map(on_run))

    def cores(self) -> AbstractContextManager[Any]:
        """Keep the cores for a series of passes: BLAS's idle threads would spin on them in between."""
        return own_cores() if len(self._parts) > 1 and self.shape.square < 2000 else nullcontext()

    def response(self) -> Observations:
        return self._snapshot[0].observed if self._snapshot else self.observed

    def reread(self) -> "Rows":
        """Return the rows as the user's arrays hold them now."""
        return Rows(self.design, self.observed) if self._snapshot else self

    def thinned(self, step: int) -> "Rows":
        """Return every `step`th row, weighted to stand for them all."""
        rows = slice(step // 2, None, step)
        observed = self.observed.take(rows)
        weight = observed.weighted(np.full(len(observed.y), float(step)))
        return Rows(self.design.take(rows), observed._replace(y=observed.y.copy(), weight=weight))

    def whitened(self, whitening: Floats) -> "Rows":
        return Rows(WhitenedDesign(self.design, whitening), self.observed)

    def with_response(self, change: Callable[[Floats], Floats]) -> "Rows":
        return Rows(self.design, self.observed._replace(y=change(self.observed.y)))
