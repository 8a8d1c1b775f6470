"""Large text files, split and converted by Arrow. It is quick, but cannot say where a file is irregular."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from priorfit.arrays import Floats
from priorfit.data.columns import Factor
from priorfit.data.reading.numerals import EXACT_INTEGERS, MISSING


class IrregularError(Exception):
    """Arrow cannot read the file, or might not read it as the `csv` module does."""


class Body(NamedTuple):
    """The lines of a UTF-8 file from `first_line` on."""

    path: Path
    first_line: int
    width: int
    separator: str
    is_gzip: bool = False

    def cells(self, positions: Sequence[int]) -> tuple[list[Any], int]:
        """Return these columns' text, without blank rows, and the number of rows with them."""
        table = self._table({0, *positions})
        length = len(table)
        if _blank_rows(table) is not None and (blank := _blank_rows(self._table(range(self.width)))) is not None:
            table = table.filter(pc.invert(blank))
        return [table[str(position)] for position in positions], length

    def _table(self, positions: Collection[int]) -> Any:
        names, wanted = list(map(str, range(self.width))), list(map(str, sorted(positions)))
        try:
            with pa.input_stream(self.path, "gzip" if self.is_gzip else None) as stream:
                return csv.read_csv(
                    stream,
                    csv.ReadOptions(column_names=names, skip_rows=self.first_line - 1, block_size=2**22),
                    csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                    csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
                )
        except (ValueError, OSError) as error:
            raise IrregularError from error


def _blank_rows(table: Any) -> Any:
    blank = pa.scalar(True)
    for cells in table.columns:
        blank = pc.and_(blank, pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
        if not pc.any(blank).as_py():
            return None
    return blank


def as_factor(cells: Any) -> Factor:
    coded = cells.dictionary_encode().combine_chunks()
    if pc.any(pc.match_substring_regex(coded.dictionary, '^ +"')).as_py():
        raise IrregularError  # a quote after a space, which Arrow takes for text
    return Factor(coded.indices.to_numpy(), tuple(coded.dictionary.to_pylist()))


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
