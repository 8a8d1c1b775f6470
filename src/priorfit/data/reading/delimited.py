"""CSV and its relatives.

Python's `csv` module defines how a file is read, and can name any line. DuckDB reads large files faster; when it
meets anything irregular, the `csv` module either names the line or writes a regular copy for DuckDB to read.
"""

import codecs
import csv
import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from priorfit.data.columns import Column
from priorfit.data.reading import duck, numerals
from priorfit.data.reading.grid import BLOCK_ROWS, TAIL_ROWS, Grid
from priorfit.data.reading.layout import HEAD_ROWS, Row
from priorfit.data.reading.options import Options
from priorfit.data.reading.paths import LocalFile
from priorfit.errors import InputError

LARGE_BYTES = 200_000
_TAIL_BYTES = 65_536
_UTF8 = "utf-8-sig"  # with or without a byte-order mark
_SNIFF_OPTIONS = "all_varchar = true, null_padding = true, ignore_errors = true, quote = '\"', escape = '\"'"
# The sniffer would split 1,5;2,5 at its commas, and trips on a quoted cell that the sample cuts short.
_COMMA_NUMBER = r"[-\d. $€£]+,\d+[ \xa0]?[%€]?"
_MISLEADS_SNIFFER = re.compile(
    r'(?<![^,;\t|\n])"(?:[^"]|"")*+(?:"|\Z)'
    rf"|(?<=[;\t|]){_COMMA_NUMBER}(?=[;\t|\n])|(?<![^\n]){_COMMA_NUMBER}(?=[;\t|])"
)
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
        self._rows_in_bulk: int | None = None
        # A long comment in a column that nobody uses must not stop the reader.
        csv.field_size_limit(max(csv.field_size_limit(), 2**30))
        self.separator = options.separator or self._sniff_separator()
        super().__init__(file, options)
        self._is_bulk = file.size >= LARGE_BYTES
        if self._is_bulk and (self._encoding != _UTF8 or options.skip_rows or not self._starts_alike_in_bulk()):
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
        import duckdb

        while self._is_bulk:
            with suppress(duckdb.Error):
                return self._load_in_bulk(columns, as_text, decimal)
            self._is_bulk = self._copy is None
            self._copy = self._copy or self._regular_copy()
        return super().load(columns, as_text, decimal)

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
        with self._bytes() as stream:
            lines = sum(block.count(b"\n") for block in iter(lambda: stream.read(2**22), b""))
        if self._copy is None and self._rows_in_bulk == lines - self.layout.header_row:  # each line is a row
            return self.layout.header_row + row + 1
        return super().row_number(row)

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
        import duckdb

        with self._lines() as lines:
            head = [line.rstrip("\r\n") for line in islice(filter(str.strip, lines), HEAD_ROWS)]
        if head and (named := _SEPARATOR_LINE.fullmatch(head[0])):
            return named[1]
        with tempfile.TemporaryDirectory() as folder, duck.connect() as connection, self.file.blamed_for(duckdb.Error):
            sample = Path(folder, "head.csv")
            sample.write_text(_MISLEADS_SNIFFER.sub("0", "\n".join(head or ["none"]) + "\n"), encoding="utf-8")
            query = f"SELECT Delimiter FROM sniff_csv({duck.path_literal(sample)}, {_SNIFF_OPTIONS})"
            [(separator,)] = connection.execute(query).fetchall()
        return str(separator)

    def _regular_copy(self) -> LocalFile:
        """Write the rows of data alone, as UTF-8 with tabs."""
        self._last_copied: list[list[str]] = []

        def blocks() -> Iterator[bytes]:
            rows = self.body()
            while block := [row.cells for row in islice(rows, BLOCK_ROWS)]:
                self._last_copied = (self._last_copied + block)[-TAIL_ROWS:]
                yield _as_tab_separated(block).encode()

        return LocalFile(self.file.name, chain([b"\t" * (self.layout.width - 1) + b"names\r\n"], blocks()))

    def _starts_alike_in_bulk(self) -> bool:
        """Check that DuckDB skips the same title rows, and treats quotes in the same way."""
        import duckdb

        with suppress(duckdb.Error), duck.connect() as connection:
            rows = connection.execute(f"FROM {self._scan(buffer_bytes=2**21)} LIMIT {len(self._head)}").fetchall()
            theirs = [[cell and cell.lstrip(" ") for cell in cells] for cells in rows]
            return theirs == [[cell.lstrip(" ") for cell in row.cells] for row in self._head]
        return False

    def _load_in_bulk(self, columns: Sequence[int], as_text: Collection[int], decimal: str | None) -> list[Column]:
        numeric = {column for column in columns if column not in as_text and self._starts_plain(column, decimal)}
        cells = {column: f"c{self.layout.positions[column]}" for column in columns}
        picks = [f"{self._number(cells[k], decimal) if k in numeric else cells[k]} AS v{k}" for k in columns]
        loaded: dict[int, Column] = {}
        with duck.connect() as connection:
            connection.execute(f"CREATE TABLE cells AS SELECT {', '.join(picks)} FROM {self._scan()}")
            [(self._rows_in_bulk,)] = connection.fetchall()
            for column in columns:
                if column not in numeric:
                    loaded[column] = duck.fetch_factor(connection, "cells", f"v{column}")
                    continue
                numbers = np.asarray(connection.execute(f"SELECT v{column} AS v FROM cells").fetchnumpy()["v"])
                if not (np.abs(numbers) >= numerals.EXACT_INTEGERS).any():
                    loaded[column] = numbers
        if irregular := [column for column in columns if column not in loaded]:
            loaded.update(zip(irregular, self._load_in_bulk(irregular, irregular, decimal), strict=True))
        return [loaded[column] for column in columns]

    def _starts_plain(self, column: int, decimal: str | None) -> bool:
        cells = (cell for cell in self.sample(column) if cell.lower() not in numerals.MISSING)
        return all(numerals.PLAIN[decimal or "."].fullmatch(cell) and not re.match(r"0\d", cell) for cell in cells)

    def _number(self, cell: str, decimal: str | None) -> str:
        """Write SQL for a plain number: NaN if it is missing, and infinity if the typing rules must see its text."""
        # DuckDB would read 007 as 7, and 1_2 as 12.
        doubts = [f"({cell} >= '00' AND {cell} < '0:')", f"contains({cell}, '_')"]
        if decimal != ".":
            doubts.append(f"contains({cell}, '.')")
        digits = f"replace({cell}, ',', '.')" if decimal == "," else cell
        markers = ", ".join(map(duck.literal, sorted(numerals.MISSING)))
        declared = "".join(
            f"WHEN trim({cell}) = {duck.literal(text)} THEN 'nan'::DOUBLE " for text in self.options.missing
        )
        return (
            f"CASE {declared}WHEN {' OR '.join(doubts)} THEN 'inf'::DOUBLE ELSE coalesce(try_cast({digits} AS DOUBLE), "
            f"CASE WHEN lower(trim({cell})) IN ({markers}) THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END) END"
        )

    def _scan(self, buffer_bytes: int = 2**23) -> str:
        names = [f"c{position}" for position in range(self.layout.width)]
        path, skip, separator, is_gzip = self.file.path, self.layout.header_row - 1, self.separator, self._is_gzip
        if self._copy:
            path, skip, separator, is_gzip = self._copy.path, 0, "\t", False
        # With the default nullstr, DuckDB lets a row have one empty cell too many.
        return (
            f"read_csv({duck.path_literal(path)}, auto_detect = false, header = true, "
            f"skip = {skip}, columns = {dict.fromkeys(names, 'VARCHAR')}, "
            f"delim = {duck.literal(separator)}, quote = '\"', escape = '\"', nullstr = chr(1), "
            f"buffer_size = {buffer_bytes}, "
            f"strict_mode = true, hive_partitioning = false, compression = '{'gzip' if is_gzip else 'none'}') "
            f"WHERE CASE WHEN c0 >= '!' THEN true ELSE trim(concat({', '.join(names)})) <> '' END"
        )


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
