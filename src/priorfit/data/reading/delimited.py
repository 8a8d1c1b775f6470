"""CSV and its relatives.

Python's `csv` module defines how a file is read, and can name any line. Arrow reads large files faster; when it
meets anything irregular, the `csv` module either names the line or writes a regular copy for Arrow to read.
"""

import codecs
import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import IO, Any, TypeVar

import numpy as np

from priorfit.data.columns import Column
from priorfit.data.reading import numerals, source
from priorfit.data.reading.grid import BLOCK_ROWS, TAIL_ROWS, Grid
from priorfit.data.reading.layout import HEAD_ROWS, Row
from priorfit.data.reading.options import Options
from priorfit.data.reading.paths import LocalFile
from priorfit.data.threads import map_items
from priorfit.errors import InputError

R = TypeVar("R")

LARGE_BYTES = 200_000
_TAIL_BYTES = 65_536
_UTF8 = "utf-8-sig"  # with or without a byte-order mark
_SEPARATOR_LINE = re.compile(r"sep=(.)\s*")  # Excel's own way to name the separator


class Delimited(Grid):
    """A text file of separated values, gzip'd or not."""

    row_word = "line"
    separator: str

    def __init__(self, file: LocalFile, options: Options) -> None:
        self.file = file
        self.options = options
        self._is_gzip = file.signature.startswith(b"\x1f\x8b")
        self._encoding = _codec(options.encoding or _UTF8)
        self._copy: LocalFile | None = None
        self._rows_are_lines = False
        # A long comment in a column that nobody uses must not stop the reader.
        csv.field_size_limit(max(csv.field_size_limit(), 2**30))
        self.separator = options.separator or self._sniff_separator()
        super().__init__(file, options)
        self._is_bulk = file.size >= LARGE_BYTES and bool(self._head)
        if self._is_bulk and (self._encoding != _UTF8 or options.skip_rows):
            self._copy = self._regular_copy()

    def rows(self) -> Iterator[Row]:
        with self._lines() as lines:
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            number = 1
            try:
                for cells in reader:
                    if number > 1 or not _SEPARATOR_LINE.fullmatch(self.separator.join(cells)):
                        yield Row(number, cells)
                    number = reader.line_num + 1
            except csv.Error as error:
                raise InputError(f"In {self.file.name}, line {number} has a misplaced quote ({error}).") from None

    def load(self, columns: Sequence[int], as_text: Collection[int], decimal: str | None) -> list[Column]:
        return self._read(columns, as_text, decimal, lambda batch: batch, math.inf)[0]

    def batches(
        self, columns: Sequence[int], as_text: Collection[int], decimal: str | None, keep: Callable[[list[Column]], R]
    ) -> list[R]:
        return self._read(columns, as_text, decimal, keep, source.BATCH_BYTES)

    def verbatim(self, columns: Sequence[int], start: int = 0) -> Iterator[list[Any]]:
        if self._is_bulk and not start:
            from priorfit.data.reading import bulk

            with suppress(bulk.IrregularError):
                for texts, _ in self._bulk_body().cells([self.layout.positions[k] for k in columns], bulk.BLOCK_BYTES):
                    yield list(map(bulk.regular, texts))
                    start += len(texts[0])
                return
        yield from super().verbatim(columns, start)

    def bytes_in_memory(self) -> int:
        return self.file.size * (4 if self._is_gzip else 1)

    def _read(
        self,
        columns: Sequence[int],
        as_text: Collection[int],
        decimal: str | None,
        keep: Callable[[list[Column]], R],
        size: float,
    ) -> list[R]:
        while self._is_bulk:
            from priorfit.data.reading.bulk import IrregularError

            with suppress(IrregularError):
                return list(map(keep, self._in_bulk(columns, as_text, decimal, size)))
            self._is_bulk = self._copy is None
            self._copy = self._copy or self._regular_copy()
        return list(map(keep, self._by_row(columns, size / (100 * len(columns)))))

    def last_rows(self) -> list[list[str]]:
        if self._copy:
            return self._last_copied
        if self._is_bulk:
            with self._bytes() as stream:
                # Reading a gzip'd file to its end also verifies its checksum.
                stream.seek(max(0, stream.seek(0, io.SEEK_END) - _TAIL_BYTES))
                lines = stream.read().decode(self._encoding, "replace").splitlines()[1:]
            rows = (next(csv.reader([line], delimiter=self.separator), []) for line in reversed(lines))
            last = list(islice((cells for cells in rows if any(map(str.strip, cells))), TAIL_ROWS))
            if last and all(len(cells) == self.layout.width for cells in last):
                return last[::-1]
        return super().last_rows()

    def row_number(self, row: int) -> int:
        return self._head[0].number + row if self._rows_are_lines else super().row_number(row)

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes] | gzip.GzipFile]:
        path = self.file.path
        with (
            self.file.blamed_for(OSError, EOFError, zlib.error),
            gzip.GzipFile(path) if self._is_gzip else path.open("rb") as stream,
        ):
            yield stream

    @contextmanager
    def _lines(self) -> Iterator[IO[str]]:
        with self._bytes() as stream, io.TextIOWrapper(stream, self._encoding, newline="") as lines:
            try:
                yield lines
            except UnicodeError:
                raise InputError(
                    f"{self.file.name} is not {self.options.encoding or 'UTF-8'} text. Pass its encoding, such as "
                    "encoding='cp1252' or encoding='utf-16', or save it as CSV UTF-8."
                ) from None

    def _sniff_separator(self) -> str:
        from priorfit.data.reading.separator import separator_of

        with self._lines() as lines:
            head = [line.rstrip("\r\n") for line in islice(filter(str.strip, lines), HEAD_ROWS)]
        if head and (named := _SEPARATOR_LINE.fullmatch(head[0])):
            return named[1]
        return separator_of(self.file, head)

    def _regular_copy(self) -> LocalFile:
        """Write the rows of data alone, as UTF-8 with tabs."""
        self._last_copied: list[list[str]] = []

        def blocks() -> Iterator[bytes]:
            rows = self.body()
            while block := [row.cells for row in islice(rows, BLOCK_ROWS)]:
                self._last_copied = (self._last_copied + block)[-TAIL_ROWS:]
                yield _as_tab_separated(block).encode()

        return LocalFile(self.file.name, blocks())

    def _bulk_body(self) -> Any:
        from priorfit.data.reading.bulk import Body

        if self._copy:
            return Body(self._copy.path, 1, self.layout.width, "\t")
        return Body(self.file.path, self._head[0].number, self.layout.width, self.separator, self._is_gzip)

    def _in_bulk(
        self, columns: Sequence[int], as_text: Collection[int], decimal: str | None, size: float
    ) -> Iterator[list[Column]]:
        from priorfit.data.reading import bulk

        body = self._bulk_body()
        numeric = {column for column in columns if column not in as_text and self._starts_plain(column, decimal)}

        def typed(column: int, cells: object) -> Column:
            numbers = bulk.plain_numbers(cells, decimal, self.options.missing) if column in numeric else None
            return bulk.as_factor(cells) if numbers is None else numbers

        rows = filled = 0
        for texts, length in body.cells([self.layout.positions[column] for column in columns], size):
            rows, filled = rows + length, filled + len(texts[0])
            yield map_items(lambda item: typed(*item), list(zip(columns, texts, strict=True)))
        if self._copy is None:
            last_line, has_quotes = self._outline
            lines = last_line - body.first_line + 1
            if has_quotes and rows != lines:  # Arrow lets a stray quote swallow the lines below it
                raise bulk.IrregularError
            self._rows_are_lines = filled == lines

    @cached_property
    def _outline(self) -> tuple[int, bool]:
        """The number of the last line that is not empty, and whether the file has a quote."""
        breaks, has_quotes, tail = 0, False, b""
        with self._bytes() as stream:
            while block := stream.read(2**20) + stream.readline():
                codes = np.frombuffer(block, np.uint8)
                is_break = codes == ord("\n")
                if b"\r" in block:  # which ends a line by itself too
                    is_break |= (codes == ord("\r")) & ~np.append(is_break[1:], False)
                breaks += int(np.count_nonzero(is_break))
                has_quotes, tail = has_quotes or b'"' in block, block
        return breaks + 1 - len(tail[len(tail.rstrip(b"\r\n")) :].splitlines()), has_quotes

    def _starts_plain(self, column: int, decimal: str | None) -> bool:
        cells = (cell for cell in self.sample(column) if cell.lower() not in numerals.MISSING)
        return all(numerals.PLAIN[decimal or "."].fullmatch(cell) and not re.match(r"0\d", cell) for cell in cells)


def _as_tab_separated(rows: list[list[str]]) -> str:
    cells = "".join(map("".join, rows))
    if any(special in cells for special in '\t\r\n"'):
        csv.writer(text := io.StringIO(), "excel-tab").writerows(rows)
        return text.getvalue()
    return "\r\n".join(map("\t".join, rows)) + "\r\n"  # several times quicker


def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try 'cp1252', 'utf-16' or 'utf-8'.") from None
    return _UTF8 if name == "utf-8" else name
