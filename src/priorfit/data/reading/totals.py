"""Finds a row of totals below a table, which would otherwise be fitted as one huge observation."""

import re

import numpy as np

from priorfit.data.columns import Column, Factor
from priorfit.data.reading.grid import Grid
from priorfit.data.reading.levels import rows_per_level, tidy
from priorfit.data.reading.numerals import is_numeral, read_numeral
from priorfit.errors import InputError

_LABEL = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?(?:totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt(?:summe|ergebnis)?"
    r"|average|mean)(?: général| general| \(.*\))? ?:?",
    re.IGNORECASE,
)


def count_totals_rows(grid: Grid, length: int, decimal: str | None) -> int:
    """Return 1, with a note, if the last row is labelled as a total and adds up. Either sign alone is an error."""
    if grid.options.keep_totals or length < 3:
        return 0
    last_rows = [[tidy(cells[position]) for position in grid.layout.positions] for cells in grid.last_rows()]
    for row, cells in enumerate(last_rows, length - len(last_rows)):
        label = next(
            (cell for k, cell in enumerate(cells) if _LABEL.fullmatch(cell) and _occurs_once(grid, k, cell)), ""
        )
        is_last = row == length - 1
        lacks_label = not cells[0] and all(grid.sample(0)[: length - 1])
        adds_up = is_last and bool(label or lacks_label) and _adds_up(grid, cells, decimal, 1 if label else 3)
        if label and adds_up:
            grid.notes.append(f"Left out the last row of {grid.file.name}, {label!r}, which sums the rows above.")
            return 1
        if label or adds_up:
            sign = f"is labelled {label!r}" if label else "sums the rows above"
            number = grid.row_number(row)
            raise InputError(
                f"In {grid.file.name}, {grid.row_word} {number} {sign}, like a row of totals. "
                f"Pass skip_rows={number} to leave it out, or keep_totals=True if it is data."
            )
    return 0


def _occurs_once(grid: Grid, column: int, label: str) -> bool:
    """Tell a label from a level, such as "mean" in a column of methods."""
    [cells] = grid.load([column], [column], None)
    assert isinstance(cells, Factor)
    return bool(rows_per_level(cells)[[tidy(level) == label for level in cells.levels]].sum() == 1)


def _adds_up(grid: Grid, last: list[str], decimal: str | None, fewest_terms: int) -> bool:
    columns = [column for column, cell in enumerate(last) if is_numeral(cell)]
    return any(_ends_in_its_sum(grid.load([column], (), decimal)[0], fewest_terms) for column in columns)


def _ends_in_its_sum(cells: Column, fewest_terms: int) -> bool:
    if isinstance(cells, Factor):
        readings = np.array([read_numeral(tidy(level))[:2] for level in cells.levels])[cells.codes].T
    else:
        readings = cells[None]
    return any(
        np.count_nonzero(np.nan_to_num(numbers[:-1])) > fewest_terms
        and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-6, atol=0)
        for numbers in readings
    )
