"""Large text files, split and converted by Arrow. It is quick, but cannot say where a file is irregular."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from priorfit.arrays import Floats
from priorfit.data.columns import Factor
from priorfit.data.reading.numerals import EXACT_INTEGERS, MISSING

BLOCK_BYTES = 2**22


class IrregularError(Exception):
    """Arrow cannot read the file, or might not read it as the `csv` module does."""


class Body(NamedTuple):
    """The lines of a UTF-8 file from `first_line` on."""

    path: Path
    first_line: int
    width: int
    separator: str
    is_gzip: bool = False

    def cells(self, positions: Sequence[int], batch_bytes: float = math.inf) -> Iterator[tuple[list[Any], int]]:
        """Yield these columns' text in batches, without blank rows, and each batch's number of rows with them."""
        whole: Iterator[Any] | None = None  # every column, which is read only once a row may be blank
        seen = 0
        for index, table in enumerate(self._tables({0, *positions}, batch_bytes)):
            length = len(table)
            if _blank_rows(table) is not None:
                whole = whole or self._tables(range(self.width), batch_bytes)
                blank, seen = _blank_rows(next(islice(whole, index - seen, None))), index + 1
                table = table if blank is None else table.filter(pc.invert(blank))
            yield [table[str(position)] for position in positions], length

    def _tables(self, positions: Collection[int], batch_bytes: float) -> Iterator[Any]:
        """Yield the same runs of rows whichever columns are asked for."""
        names, wanted = list(map(str, range(self.width))), list(map(str, sorted(positions)))
        options = (
            csv.ReadOptions(column_names=names, skip_rows=self.first_line - 1, block_size=BLOCK_BYTES),
            csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
        )
        try:
            with pa.input_stream(self.path, "gzip" if self.is_gzip else None) as stream:
                if batch_bytes == math.inf:
                    yield csv.read_csv(stream, *options)
                    return
                with csv.open_csv(stream, *options) as blocks:
                    while batch := list(islice(blocks, max(int(batch_bytes) // BLOCK_BYTES, 1))):
                        yield pa.Table.from_batches(batch)
        except (ValueError, OSError) as error:
            raise IrregularError from error


def _blank_rows(table: Any) -> Any:
    blank = pa.scalar(True)
    for cells in table.columns:
        blank = pc.and_(blank, pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
        if not pc.any(blank).as_py():
            return None
    return blank


def regular(cells: Any) -> Any:
    if pc.any(pc.starts_with(cells, " ")).as_py() and pc.any(pc.match_substring_regex(cells, '^ +"')).as_py():
        raise IrregularError  # a quote after a space, which Arrow takes for text
    return cells


def as_factor(cells: Any) -> Factor:
    coded = cells.dictionary_encode().combine_chunks()
    return Factor(coded.indices.to_numpy(), tuple(regular(coded.dictionary).to_pylist()))


def plain_numbers(cells: Any, decimal: str | None, missing: Collection[str]) -> Floats | None:
    """Return the cells as numbers, or None if the typing rules must see their text."""
    if decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    numbers = None if missing else _converted(cells, decimal)
    if numbers is None:
        cells = pc.utf8_trim(cells, " \t")
        is_marker = pc.is_in(pc.ascii_lower(cells), pa.array(sorted(MISSING)))
        is_declared = pc.is_in(cells, pa.array(list(missing), pa.string()))
        numbers = _converted(pc.if_else(pc.or_(is_marker, is_declared), "nan", cells), decimal)
    return None if numbers is None or (np.abs(numbers) >= EXACT_INTEGERS).any() else numbers


def _converted(cells: Any, decimal: str | None) -> Floats | None:
    has_leading_zero = pc.any(pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))).as_py()
    with suppress(pa.ArrowInvalid):
        digits = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
        return None if has_leading_zero else np.asarray(digits.cast(pa.float64()).to_numpy())
    return None
