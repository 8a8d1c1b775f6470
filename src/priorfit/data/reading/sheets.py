"""Workbooks. Their cells become text, so that they are typed by the same rules as a CSV file's."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from priorfit.data.reading.grid import Grid
from priorfit.data.reading.layout import HEAD_ROWS, Row, count_wanted
from priorfit.data.reading.numerals import EXACT_INTEGERS
from priorfit.data.reading.options import Options
from priorfit.data.reading.paths import LocalFile
from priorfit.errors import InputError, unknown_name


class Sheet(Grid):
    """The sheet that the user names, or else the first with the most of the wanted columns."""

    def __init__(self, file: LocalFile, options: Options) -> None:
        with (
            file.blamed_for(CalamineError, OSError),
            file.path.open("rb") as stream,
            CalamineWorkbook.from_filelike(stream) as book,
        ):
            name, self._cells = _choose_sheet(book, options, file.name)
            sheet_count = len(book.sheet_names)
        super().__init__(file, options)
        if options.sheet is None and sheet_count > 1:
            self.notes.append(f"Read sheet {name!r}, one of {sheet_count} in {file.name}. sheet= chooses another.")

    def rows(self) -> Iterator[Row]:
        return (Row(number, cells) for number, cells in enumerate(self._cells, 1))


def _choose_sheet(book: CalamineWorkbook, options: Options, file_name: str) -> tuple[str, list[list[str]]]:
    def read(name: str, rows: int | None = None) -> list[list[str]]:
        values = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False, nrows=rows)
        return [[_as_text(value, options.decimal or ".") for value in row] for row in values]

    def merit(name: str) -> int:
        return max((count_wanted(row, options.wanted) for row in read(name, HEAD_ROWS) if any(row)), default=-1)

    if options.sheet is None:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
        if not names:
            raise InputError(f"{file_name} has no visible sheet of cells.")
        name = names[0] if len(names) == 1 else max(names, key=merit)
    else:
        by_number = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
        name = str(options.sheet)
        name = name if name in book.sheet_names else by_number.get(name, name)
        if name not in book.sheet_names:
            raise unknown_name("sheet", options.sheet, book.sheet_names)
    return name, read(name)


def _as_text(value: Any, decimal: str) -> str:
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() and abs(value) < EXACT_INTEGERS:
        return str(int(value))
    return repr(value).replace(".", decimal)
