"""A table of any origin, whose columns are read only when they are asked for."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from priorfit.data.columns import Column, Factor, as_column, as_factor, require_length
from priorfit.errors import InputError, unknown_name


class Frame:
    """Named columns of one length."""

    def __init__(self, labels: Sequence[Any], fetch: Callable[[Any], Any], length: int) -> None:
        self._labels = {str(label): label for label in labels}
        self._repeated = {name for name, count in Counter(map(str, labels)).items() if count > 1}
        self._fetch = fetch
        self._notes: list[str] = []
        self.header = tuple(map(str, labels))  # with any repeats, unlike `names`
        self.names = tuple(self._labels)
        self.length = length

    def __contains__(self, name: str) -> bool:
        return name in self._labels

    def __getitem__(self, name: str) -> Column:
        self._require(name)
        column = as_column(self._fetch(self._labels[name]), name)
        require_length(column, name, self.length, self.names[0])
        return column

    @property
    def notes(self) -> list[str]:
        """Sentences on what the reader decided. Reading a column may add to them."""
        return list(dict.fromkeys(self._notes))

    def text(self, name: str, levels: Sequence[Any] = ()) -> Factor:
        """Return a column as a factor, even if it holds only numerals.

        A file's cell that spells one of `levels` in another way (in another case, or as text) becomes that level.
        """
        return as_factor(self[name], name)

    def original(self, column: str | int) -> Factor:
        """Return a column, by name or by position in `header`, as the text that its file holds."""
        return self.text(self.header[self._position(column)])

    def locate(self, row: int) -> str:
        """Say where a row is, in words for a message."""
        return f"row {row} (counting from 0)"

    def _position(self, column: str | int) -> int:
        if isinstance(column, int):
            return column
        self._require(column)
        return self.header.index(column)

    def _require(self, name: str) -> None:
        if name not in self._labels:
            raise unknown_name("column", name, self.names)
        if name in self._repeated:
            raise InputError(f"The data has more than one column named {name!r}.")


def is_frame(data: Any) -> bool:
    """Tell a table with named columns from a bare matrix."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Frame | Mapping | os.PathLike) or hasattr(type(data), "columns") or hasattr(data, "columns")


def as_frame(data: Any, wanted: Iterable[str] = ()) -> Frame:
    """Wrap a pandas or Polars frame, an Arrow table, a dict of columns, a structured array, or a file's path.

    `wanted` names the columns that the caller expects, which helps to find a file's header.
    """
    if isinstance(data, Frame):
        return data
    if isinstance(data, str | os.PathLike):
        from priorfit.data.files import read

        return read(data, wanted=wanted)
    if isinstance(data, Mapping):
        # A lone value is one row, as in predict({"age": 60}).
        columns = {name: [values] if np.isscalar(values) else values for name, values in data.items()}
        first = next(iter(columns.items()), None)
        return Frame(list(columns), columns.__getitem__, len(as_column(first[1], str(first[0]))) if first else 0)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return Frame(data.dtype.names, data.__getitem__, len(data))
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return Frame(data.columns.tolist(), data.__getitem__, len(data))
    return _from_arrow_like(data)


def _from_arrow_like(data: Any) -> Frame:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            "The data must be a pandas or Polars frame, an Arrow table, a dict of columns or a file's path, "
            f"not {type(data).__name__}."
        )
    return Frame(frame.columns, frame.to_native().__getitem__, len(frame))
