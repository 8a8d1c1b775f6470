"""The options that settle how a file is read. Every command that reads one takes them all."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

READING_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "separator": (str, "CHAR", "The character between cells, if it is not found by itself."),
    "decimal": (str, "MARK", "The decimal mark, . or , where the numbers leave it open."),
    "encoding": (str, "NAME", "The encoding, if it is not UTF-8."),
    "sheet": (str, "NAME", "A workbook's sheet, by name or by number from 1."),
    "header_row": (int, "ROW", "The row with the column names, counting from 1."),
    "skip_rows": (list[int], "ROW", "A row to leave out, counting from 1. May be repeated."),
    "keep_totals": (bool, "", "Read a last row that looks like totals as data."),
    "missing": (list[str], "TEXT", "Another cell that means a missing value. May be repeated."),
    "text": (list[str], "COLUMN", "A column to read as levels, exactly as they are spelled. May be repeated."),
    "numeric": (list[str], "COLUMN", "A column to read as numbers, even with leading zeros. May be repeated."),
    "date_format": (str, "FORMAT", "How dates are written, such as %d/%m/%Y."),
}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets those that were given as one dict, `reading`, for `pf.read`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        reading = {name: value for name in READING_OPTIONS if (value := arguments.pop(name)) is not None}
        command(**arguments, reading=reading)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "reading"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=words)],
        )
        for name, (kind, metavar, words) in READING_OPTIONS.items()
    ]
    wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return wrapper
