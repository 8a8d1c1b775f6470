"""What the reader needs from one file of any format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from priorfit.data.columns import Column, Factor
from priorfit.data.reading.levels import in_order
from priorfit.data.reading.paths import LocalFile

R = TypeVar("R")

BATCH_BYTES = 2**25  # of one batch in memory, roughly


class LevelOrder(NamedTuple):
    levels: tuple[str, ...]
    is_ranked: bool

    def applied_to(self, cells: Factor) -> Factor:
        if not set(cells.levels) <= set(self.levels):  # another file has levels whose place this order does not tell
            return in_order(cells)
        return Factor(cells.recoded(self.levels).codes, self.levels, self.is_ranked)


class Source(ABC):
    """One table. Its columns are known by their position in `names`."""

    file: LocalFile
    names: list[str]
    notes: list[str]
    separator: str | None = None
    declares_types = False

    @abstractmethod
    def load(self, columns: Sequence[int], as_text: Collection[int], decimal: str | None) -> list[Column]:
        """Read columns in one pass, each as a factor of the text in its cells.

        A column that is not in `as_text` may come typed, if the format declares its type, or if it holds only plain
        numbers whose decimal mark is `decimal`.
        """

    def batches(
        self, columns: Sequence[int], as_text: Collection[int], decimal: str | None, keep: Callable[[list[Column]], R]
    ) -> list[R]:
        """Read as `load` does, but hand the rows to `keep` a batch at a time. Each batch is typed on its own."""
        return [keep(self.load(columns, as_text, decimal))]

    @abstractmethod
    def verbatim(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        """Yield columns in batches, as Arrow arrays of exactly what the file holds."""

    def bytes_in_memory(self) -> int:
        """Guess what loading every column takes, if `batches` would take less."""
        return 0

    @abstractmethod
    def locate(self, row: int) -> str:
        """Say where a row of data (counting from 0) is, as in "line 7 of sales.csv"."""

    def sample(self, column: int) -> list[str]:
        """Return the text of a column's first cells, if the format does not declare its type."""
        return []

    def kind(self, column: int) -> str | None:
        """Say what a column holds, as in "numbers", if the file declares that."""
        return None

    def verbatim_type(self, column: int) -> Any:
        """Return the Arrow type of the cells that `verbatim` yields."""
        import pyarrow as pa

        return pa.string()

    def level_order(self, column: int) -> LevelOrder | None:
        """Return a categorical column's levels, if the file declares their order."""
        return None

    def require_flat(self, column: int) -> None:  # noqa: B027  (most formats have no nested values)
        """Refuse a column with more than one value in a row."""


class FactorBuilder:
    """Collects a column's text block by block, keeping each distinct cell once."""

    def __init__(self) -> None:
        self._code_of: dict[str, int] = {}
        self._blocks = [np.empty(0, np.int32)]

    def add(self, cells: Sequence[str]) -> None:
        code_of = self._code_of
        self._blocks.append(np.array([code_of.setdefault(cell, len(code_of)) for cell in cells], np.int32))

    def finish(self) -> Factor:
        return Factor(np.concatenate(self._blocks), tuple(self._code_of))
