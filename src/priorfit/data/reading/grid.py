"""A table that a person may have laid out, as rows of text: what CSV files and sheets have in common."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from priorfit.data.columns import Column
from priorfit.data.reading.layout import HEAD_ROWS, Row, find_layout
from priorfit.data.reading.levels import tidy
from priorfit.data.reading.options import Options
from priorfit.data.reading.paths import LocalFile
from priorfit.data.reading.source import FactorBuilder, Source
from priorfit.errors import InputError, counted

BLOCK_ROWS = 256  # small enough to stay in cache
TAIL_ROWS = 3


class Grid(Source):
    """Rows of text with a header somewhere near the top."""

    row_word = "row"

    def __init__(self, file: LocalFile, options: Options) -> None:
        self.file = file
        self.options = options
        head = list(islice(self._filled_rows(), HEAD_ROWS + (options.header_row or 0)))
        self.layout = find_layout(head, options, file.name)
        self.names = list(self.layout.names)
        self.notes = list(self.layout.notes)
        self._head = list(islice(self.body(), HEAD_ROWS))

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yield every row of the file."""

    def body(self) -> Iterator[Row]:
        """Yield the rows of data. One with too few or too many cells is an error."""
        header_row, width = self.layout.header_row, self.layout.width
        for row in self._filled_rows():
            if row.number <= header_row:
                continue
            if len(row.cells) != width:
                raise InputError(
                    f"In {self.file.name}, {self.row_word} {row.number} has {counted(len(row.cells), 'cell')} where "
                    f"the table has {width}: {(self.separator or ',').join(row.cells)[:60]!r}. Correct it, or pass "
                    f"skip_rows={row.number} to leave it out, or separator= if that is not {self.separator!r}."
                )
            yield row

    def load(self, columns: Sequence[int], as_text: Collection[int], decimal: str | None) -> list[Column]:
        return next(self._by_row(columns, math.inf))

    def _by_row(self, columns: Sequence[int], batch_rows: float) -> Iterator[list[Column]]:
        rows, is_left = self.body(), True
        while is_left:
            builders, count = [(self.layout.positions[column], FactorBuilder()) for column in columns], 0
            while count < batch_rows and (block := [row.cells for row in islice(rows, BLOCK_ROWS)]):
                count += len(block)
                for position, builder in builders:
                    builder.add([cells[position] for cells in block])
            is_left = count >= batch_rows
            yield [builder.finish() for _, builder in builders]

    def verbatim(self, columns: Sequence[int], start: int = 0) -> Iterator[list[Any]]:
        import pyarrow as pa

        rows, positions = islice(self.body(), start, None), [self.layout.positions[column] for column in columns]
        while block := [row.cells for row in islice(rows, 1 + 500_000 // self.layout.width)]:
            yield [pa.array([cells[position] for cells in block], pa.string()) for position in positions]

    def sample(self, column: int) -> list[str]:
        return [tidy(row.cells[self.layout.positions[column]]) for row in self._head]

    def last_rows(self) -> list[list[str]]:
        """Return all the cells of the last few rows of data."""
        return [row.cells for row in deque(self.body(), TAIL_ROWS)]

    def row_number(self, row: int) -> int:
        return next(islice(self.body(), row, None)).number

    def locate(self, row: int) -> str:
        return f"{self.row_word} {self.row_number(row)} of {self.file.name}"

    def _filled_rows(self) -> Iterator[Row]:
        skipped = self.options.skip_rows
        return (row for row in self.rows() if any(map(str.strip, row.cells)) and row.number not in skipped)
