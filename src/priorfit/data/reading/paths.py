"""From what the user typed to local files."""

import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from priorfit.data.scratch import scratch_folder, writing_in
from priorfit.errors import InputError


class LocalFile:
    """A file that can be read more than once. `name` is what messages call it."""

    def __init__(self, name: str, stream: Iterable[bytes] | None = None) -> None:
        self.name = name
        with self.blamed_for(OSError):
            self.path = Path(name).absolute() if stream is None else self._copy_of(stream)
            self.size, _ = self._stamp = self._current_stamp()
            with self.path.open("rb") as file:
                self.signature = file.read(4)
        if not self.size:
            raise InputError(f"{name} is empty.")

    def require_unchanged(self) -> None:
        """Columns are read at different times, and must all come from the same rows."""
        with self.blamed_for(OSError):
            if self._current_stamp() != self._stamp:
                raise InputError(f"{self.name} has changed since it was opened. Read it again.")

    @contextmanager
    def blamed_for(self, *errors: type[Exception]) -> Iterator[None]:
        """Turn a library's errors into one line that names this file."""
        try:
            yield
        except errors as error:
            reason = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(".")
            raise InputError(f"Cannot read {self.name}: {reason}.") from None

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _copy_of(self, stream: Iterable[bytes]) -> Path:
        with writing_in(scratch := scratch_folder()):
            folder = tempfile.mkdtemp(prefix="priorfit-", dir=scratch)
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            with (path := Path(folder, "input")).open("wb") as copy:
                copy.writelines(stream)
        return path


def local_files(path: str | os.PathLike[str]) -> list[LocalFile]:
    """Return the file at `path`, the files that match it as a glob, or standard input for "-"."""
    name = os.path.expanduser(path)
    if name == "-":
        return [LocalFile("standard input", sys.stdin.buffer)]
    if re.match(r"\w{2,}://", name):
        raise InputError(f"Cannot read {name}: only local files are read. Download it first.")
    if os.path.isdir(name):
        pattern = os.path.join(name, "*.parquet" if glob.glob("*.parquet", root_dir=name) else "*.csv")
        raise InputError(f"{name} is a folder. Name a file, or several as in {pattern!r}.")
    if os.path.exists(name) and not os.path.isfile(name):  # a pipe, which can be read only once
        with open(name, "rb") as pipe:
            return [LocalFile(name, pipe)]
    if os.path.exists(name) or glob.escape(name) == name:
        return [LocalFile(name)]
    if matches := sorted(filter(os.path.isfile, glob.glob(name, recursive=True))):
        return [LocalFile(match) for match in matches]
    raise InputError(f"No file matches {name}.")
