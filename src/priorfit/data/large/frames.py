"""A table that is used part by part."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from priorfit.data.columns import Column
from priorfit.data.frames import Frame
from priorfit.data.large.parts import LeftBehind, Parts


class Piece(NamedTuple):
    """Consecutive rows of a frame or a matrix, and of the Dask columns that were given beside it."""

    data: Any
    beside: dict[str, Column]


class Split(NamedTuple):
    """Each column has one type in all the parts, and one list of levels."""

    parts: Parts[Piece]
    lengths: list[int]
    beside: Collection[str] = ()


class LargeFrame(Frame, ABC):
    """Asking for a column brings all of it into memory. Models use `split` and `each_piece` instead."""

    is_large = True

    @abstractmethod
    def split(self, names: Collection[str], labels: Collection[str], beside: Mapping[str, Any]) -> Split:
        """Cut some columns into parts, those in `labels` as `Frame.labels` reads them.

        Of the values `beside` the frame, take along any that are cut in the same way.
        """

    def __reduce__(self) -> tuple[Any, ...]:
        return LeftBehind, ()


class Columns(Frame):
    """The columns that a model uses, under the whole table's header."""

    def __init__(
        self, header: Sequence[str], columns: dict[str, Column], labels: dict[str, Column], length: int
    ) -> None:
        super().__init__(header, columns.__getitem__, length)
        self._as_labels = labels

    def labels(self, name: str) -> Column:
        return self._as_labels[name] if name in self._as_labels else self[name]
