"""Finds the header among the first rows of a sheet or a text file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from priorfit.data.reading.dates import looks_like_date
from priorfit.data.reading.levels import spelling_key, tidy
from priorfit.data.reading.numerals import MISSING, is_numeral
from priorfit.data.reading.options import Options
from priorfit.errors import InputError, counted

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 50


class Row(NamedTuple):
    """A row that is not blank. `number` counts from 1, as an editor or a spreadsheet shows it."""

    number: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """Where the header is, how many cells a row has, and which of them are columns."""

    header_row: int
    width: int
    positions: tuple[int, ...]
    names: tuple[str, ...]
    notes: tuple[str, ...]


def find_layout(head: Sequence[Row], options: Options, file_name: str) -> Layout:
    """Read the layout from the first rows that are not blank."""
    if not head:
        raise InputError(f"{file_name} is empty.")
    rows = [[tidy(cell) for cell in row.cells] for row in head]
    if options.header_row is None:
        index = _header_by_names(rows, options.wanted, _header_by_shape(rows))
        if all(_is_value(cell) for cell in rows[index] if cell):
            raise InputError(
                f"{file_name} has no header: row {head[index].number} holds only values. Add a row of column "
                f"names, or pass header_row={head[index].number} if those are the names."
            )
    elif (index := next((k for k, row in enumerate(head) if row.number == options.header_row), -1)) < 0:
        raise InputError(f"header_row is {options.header_row}, but that row of {file_name} is blank or absent.")
    header, body = rows[index], rows[index + 1 :]
    # Some programs end the header, or every other row, with one more separator.
    width = len(header)
    if len(widths := {len(row) for row in body}) == 1:
        shared = min(width, *widths)
        if not any(cell for row in (header, *body) for cell in row[shared:]):
            width = widths.pop()
    header = header + [""] * (width - len(header))
    positions = [k for k in range(width) if header[k] or any(k < len(row) and row[k] for row in body)]
    names = [" ".join(header[k].split()) or f"column_{k + 1}" for k in positions]
    notes = [f"Skipped {counted(index, 'row')} above the header, in row {head[index].number} of {file_name}."]
    return Layout(head[index].number, width, tuple(positions), tuple(names), tuple(notes if index else ()))


def count_wanted(cells: Sequence[str], wanted: Sequence[str]) -> int:
    return len({spelling_key(cell) for cell in cells} & {spelling_key(name) for name in wanted})


def _header_by_shape(rows: Sequence[list[str]]) -> int:
    """Return the first row that spans most of the table, or a fuller row of names right above the values."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[3 * (len(rows) - 1) // 4]
    # A column of row labels often has no name.
    first = next(k for k, row in enumerate(rows) if 2 * (filled[k] + (not row[0])) > usual)
    if first and _has_values(rows[first]) and filled[first - 1] > 1 and not _has_values(rows[first - 1]):
        first -= len(rows[first - 1]) == len(rows[first])  # a header that leaves most columns unnamed
    for k in range(first + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        if filled[k] > max(filled[first:k]) and not _has_values(rows[k]):
            pairs = zip(rows[k], rows[k + 1], strict=False)
            if any(name.lower() not in MISSING and _is_value(cell) for name, cell in pairs) and filled[k] <= usual:
                return k
    return first


def _header_by_names(rows: Sequence[list[str]], wanted: Sequence[str], by_shape: int) -> int:
    """Prefer a row that holds more of the wanted names, unless it is a row of data with such a level."""
    best, most = by_shape, count_wanted(rows[by_shape], wanted)
    for k, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if (count := count_wanted(row, wanted)) > most:
            names_again = any(count_wanted(later, wanted) == count for later in rows[k + 1 :])
            if k < by_shape or not (_has_values(row) or names_again or k == len(rows) - 1):
                best, most = k, count
    return best


def _is_value(cell: str) -> bool:
    return is_numeral(cell) or looks_like_date(cell)


def _has_values(row: Sequence[str]) -> bool:
    return any(map(_is_value, row))
