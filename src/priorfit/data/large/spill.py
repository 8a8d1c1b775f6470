"""Parts in a temporary file. It has no name, so no other user can open it and it goes however the process ends."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from priorfit.arrays import Array
from priorfit.data.large.parts import Parts, put_together, taken_apart
from priorfit.data.threads import map_runs
from priorfit.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


class _Place(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


Handle = tuple[_Place, ...]  # a pickle, and then its arrays


class _Mapping(mmap.mmap):
    """The file as memory. Pages come in as they are touched, and leave when the last array on it does."""

    spill: "Spill"


class Spill:
    def __init__(self, check: Callable[[], None] = lambda: None) -> None:
        """`check` raises if the data's origin has changed."""
        self.check, self._size, self._lock = check, 0, threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="priorfit-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, value: Any) -> Handle:
        header, arrays = taken_apart(value)
        return tuple(self._found(array) or self._append(array) for array in (np.frombuffer(header, np.uint8), *arrays))

    def reader(self) -> Callable[[Handle], Any]:
        """Return a function that gets what has been put so far. Its arrays are read-only views of the file."""
        mapping = _Mapping(self._file.fileno(), self._size, access=mmap.ACCESS_READ)
        mapping.spill = self

        def value(handle: Handle) -> Any:
            header, *arrays = (np.ndarray(at.shape, at.dtype, mapping, at.offset, at.strides) for at in handle)
            return put_together(header.tobytes(), arrays)

        return value

    def _found(self, array: Array) -> _Place | None:
        """Say where an array lies, if it is in the file already. One that skips most of its span is better copied."""
        base: Any = array
        while isinstance(base, np.ndarray):
            base = base.base
        if not isinstance(base, _Mapping) or base.spill is not self or not array.flags.forc:
            return None
        offset = array.ctypes.data - np.frombuffer(base, np.uint8).ctypes.data
        return _Place(offset, array.dtype, array.shape, array.strides)

    def _append(self, array: Array) -> _Place:
        array = array if array.flags.forc else np.ascontiguousarray(array)
        left = memoryview(array.ravel("K").view(np.uint8))  # type: ignore[arg-type]
        with self._lock:
            offset = self._size + -self._size % 64
            try:
                self._file.seek(offset)
                while left:
                    left = left[self._file.write(left) :]
            except OSError as error:
                raise InputError(
                    f"Cannot keep the data in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with more room."
                ) from None
            self._size = offset + array.nbytes
        return _Place(offset, array.dtype, array.shape, array.strides)


class _StoppedError(Exception):
    """An earlier run has failed, or the user has pressed Ctrl-C."""


class SpilledParts(Parts[T]):
    """Each core takes one run, and holds one part at a time."""

    def __init__(self, spill: Spill, items: Sequence[Any], load: Callable[[Any], T] | None = None) -> None:
        """The items are handles, unless `load` makes parts of them."""
        self._spill, self._items = spill, items
        self._load: Callable[[Any], T] = load or (lambda handle: spill.reader()(handle))

    def __len__(self) -> int:
        return len(self._items)

    def runs(self, function: Callable[[Iterable[tuple[T, Any]]], R], tags: Sequence[Any]) -> list[R]:
        self._spill.check()
        failed: list[int] = []

        def loaded(indices: Sequence[int]) -> Iterator[tuple[T, Any]]:
            for index in indices:
                if failed and min(failed) < index:
                    raise _StoppedError
                yield self._load(self._items[index]), tags[index]

        def on_run(indices: Sequence[int]) -> R:
            try:
                return function(loaded(indices))
            except BaseException:
                failed.append(indices[0])
                raise

        return map_runs(on_run, range(len(self)))

    def derive(self, function: Callable[[T, Any], R], tags: Sequence[Any]) -> Parts[R]:
        handles = self.total(lambda run: [self._spill.put(function(*pair)) for pair in run], tags)
        return SpilledParts(self._spill, handles)

    def only(self, indices: Sequence[int]) -> Parts[T]:
        return SpilledParts(self._spill, [self._items[index] for index in indices], self._load)
