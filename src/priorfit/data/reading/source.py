"""What the reader needs from one file of any format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from priorfit.data.columns import Column, Factor
from priorfit.data.reading.paths import LocalFile


class LevelOrder(NamedTuple):
    levels: tuple[str, ...]
    is_ranked: bool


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

    @abstractmethod
    def locate(self, row: int) -> str:
        """Say where a row of data (counting from 0) is, as in "line 7 of sales.csv"."""

    def sample(self, column: int) -> list[str]:
        """Return the text of a column's first cells, if the format does not declare its type."""
        return []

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
