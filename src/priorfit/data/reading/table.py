"""One or more files with the same columns, as a `Frame` that types each column when it is first asked for."""

import codecs
import threading
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from priorfit.arrays import Array
from priorfit.data.columns import Column, Factor, is_days
from priorfit.data.frames import Frame
from priorfit.data.reading.cells import Conventions, TextColumn
from priorfit.data.reading.grid import Grid
from priorfit.data.reading.levels import require_one_ranking, spelling_key, tidy
from priorfit.data.reading.numerals import evident_decimal, narrowed
from priorfit.data.reading.options import Options
from priorfit.data.reading.source import LevelOrder, Source
from priorfit.data.reading.totals import count_totals_rows
from priorfit.errors import InputError, listing, unknown_name

if TYPE_CHECKING:
    from priorfit.data.export import Dialect

_LOADING = threading.Lock()  # a model asks for its columns from several threads


class FileFrame(Frame):
    """Reading a column's cells never fails on their content. Only typing them can."""

    read_from: tuple[str, Options] | None = None  # what would read it again

    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        first = sources[0]
        self._sources = sources
        self._options = options
        self._positions = [_matching_positions(source, first) for source in sources]
        self._conventions = _conventions(sources, options)
        self._cells: dict[int, list[Column]] = {}
        self._typed: dict[str, Column] = {}
        self._passes = 0
        header, renamings = _spelled_as_wanted(first.names, options.wanted)
        for name in (*options.text, *options.numeric):
            if name not in header:
                raise unknown_name("column", name, header)
        self._as_text = {column for column, name in enumerate(header) if name in options.text}
        wanted = [column for column, name in enumerate(header) if name in options.wanted]
        if not options.wanted and not first.declares_types:
            wanted = list(range(len(header)))
        self._lengths = self._first_load(wanted or [0])
        for k, source in enumerate(sources):
            if isinstance(source, Grid):
                self._lengths[k] -= count_totals_rows(source, self._lengths[k], self._conventions.plain_decimal)
        if not any(self._lengths):
            raise InputError(f"{first.file.name} has column names but no rows.")
        super().__init__(header, self._column, sum(self._lengths))
        self._notes += [*(note for source in sources for note in source.notes), *renamings]

    def text(self, name: str, levels: Sequence[Any] = ()) -> Factor:
        return self._text_column(name).text(levels)

    def labels(self, name: str) -> Column:
        return self[name] if self._sources[0].declares_types else self._text_column(name).labels()

    def original(self, column: str | int) -> Factor:
        position = self._position(column)
        return joined_factors([part for part in self._parts(position, as_text=True) if isinstance(part, Factor)])

    def locate(self, row: int) -> str:
        ends = np.cumsum(self._lengths)
        k = int(np.searchsorted(ends, row, side="right"))
        return self._sources[k].locate(int(row - ends[k] + self._lengths[k]))

    def verbatim(self, names: Sequence[str] = ()) -> Iterator[Any]:
        """Yield some columns, or all, as Arrow tables of what the files hold: text, unless they declare its type."""
        import pyarrow as pa

        from priorfit.data.export import common_type

        columns = [self._position(name) for name in names] or range(len(self.header))
        header = [self._sources[0].names[column] for column in columns]
        filled = [file for file in zip(self._sources, self._positions, self._lengths, strict=True) if file[2]]
        types = [common_type([source.verbatim_type(at[column]) for source, at, _ in filled]) for column in columns]
        schema = pa.schema(zip(header, types, strict=True))
        for source, positions, left in filled:
            for cells in source.verbatim([positions[column] for column in columns]):
                table = pa.table(cells, header).slice(0, left)  # without any row of totals
                left -= len(table)
                with source.file.blamed_for(pa.ArrowException):
                    table = table if table.schema == schema else table.cast(schema)
                yield table
            source.file.require_unchanged()

    @property
    def dialect(self) -> "Dialect":
        """How to write text that opens as the first file does."""
        from priorfit.data.export import Dialect

        first, conventions = self._sources[0], self._conventions
        separator = first.separator or (";" if self._options.decimal == "," else ",")
        decimal = conventions.plain_decimal or ("," if separator == ";" else ".")
        is_plain = first.declares_types or (first.separator and not self._options.encoding)
        return Dialect(separator, decimal, not is_plain or first.file.signature.startswith(codecs.BOM_UTF8))

    def _first_load(self, columns: Sequence[int]) -> list[int]:
        """Return each file's number of rows."""
        self._load(columns, self._as_text)
        return [len(part) for part in self._cells[columns[0]]]

    def _column(self, name: str) -> Column:
        if name not in self._typed:
            self._typed[name] = self._type(name)
        return self._typed[name]

    def _type(self, name: str) -> Column:
        position = self._usable_position(name)
        if order := self._declared_order(position):
            return order.applied_to(self.text(name, order.levels))
        parts = self._parts(position, as_text=position in self._as_text)
        arrays = [part for part in parts if not isinstance(part, Factor)]
        if len(arrays) == len(parts) and are_alike(arrays):
            joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
            if is_days(arrays[0]):
                return joined.view(arrays[0].dtype)
            return joined if self._sources[0].declares_types else narrowed(joined)
        return self._text_column(name).typed()

    def _usable_position(self, name: str) -> int:
        """Refuse a column that is nested, or whose declared type differs between the files."""
        position, files = self._position(name), {}  # type: ignore[var-annotated]
        for source, positions in zip(self._sources, self._positions, strict=True):
            source.require_flat(positions[position])
            files.setdefault(source.kind(positions[position]), source.file.name)
        files.pop(None, None)
        if len(files) > 1 and name not in (*self._options.text, *self._options.numeric):
            (kind, file), (other_kind, other), *_ = files.items()
            raise InputError(
                f"Column {name!r} holds {kind} in {file}, but {other_kind} in {other}. "
                f"Make them agree, or pass numeric={name!r} or text={name!r}."
            )
        return position

    def _declared_order(self, position: int) -> LevelOrder | None:
        places = zip(self._sources, self._positions, strict=True)
        orders = {source.file.name: order for source, at in places if (order := source.level_order(at[position]))}
        require_one_ranking(self.header[position], {file: o.levels for file, o in orders.items() if o.is_ranked})
        return max(orders.values(), key=lambda order: len(order.levels), default=None)

    def _text_column(self, name: str) -> TextColumn:
        return TextColumn(name, self.original(name), self.locate, self._options, self._conventions, self._notes)

    def _parts(self, position: int, as_text: bool) -> list[Column]:
        """Return a column's cells in each file that has rows."""

        def is_ready(column: int) -> bool:
            parts = self._cells.get(column)
            return parts is not None and (not as_text or all(isinstance(part, Factor) for part in parts))

        with _LOADING:
            if not is_ready(position):
                # Each pass over text costs much the same, so a caller who keeps coming back gets all the rest.
                take_all = self._passes > 2 and not as_text and not self._sources[0].declares_types
                columns = [k for k in range(len(self.header)) if not is_ready(k)] if take_all else [position]
                self._load(columns, columns if as_text else self._as_text)
            parts = self._cells[position]
        return [part[:length] for part, length in zip(parts, self._lengths, strict=True) if length]

    def _load(self, columns: Sequence[int], as_text: Collection[int]) -> None:
        loaded = []
        for source, positions in zip(self._sources, self._positions, strict=True):
            source.file.require_unchanged()
            own, own_text = [positions[k] for k in columns], {positions[k] for k in as_text}
            loaded.append(source.load(own, own_text, self._conventions.plain_decimal))
        self._cells.update(zip(columns, map(list, zip(*loaded, strict=True)), strict=True))
        self._passes += 1


def are_alike(arrays: Sequence[Array]) -> bool:
    """Tell whether parts of a column are all numbers, all days or all booleans."""
    return len({(is_days(part), part.dtype == bool) for part in arrays}) == 1


def _conventions(sources: Sequence[Source], options: Options) -> Conventions:
    declared = all(source.declares_types for source in sources)
    if options.decimal:
        return Conventions(options.decimal, options.decimal, declared)
    # A sheet stores its numbers without a decimal mark, so they say nothing about its cells of text.
    samples = (source.sample(k) for source in sources if source.separator for k in range(len(source.names)))
    return Conventions.of(evident_decimal(samples), sources[0].separator, declared)


def _matching_positions(source: Source, first: Source) -> list[int]:
    """Find each of the first file's columns in `source`, whatever their order."""
    if source.names == first.names:
        return list(range(len(first.names)))
    if sorted(source.names) != sorted(first.names) or len(set(first.names)) < len(first.names):
        differing = sorted(set(source.names) ^ set(first.names)) or ["a repeated name"]
        raise InputError(f"{source.file.name} and {first.file.name} differ in their columns: {listing(differing)}.")
    return [source.names.index(name) for name in first.names]


def _spelled_as_wanted(names: Sequence[str], wanted: Sequence[str]) -> tuple[list[str], list[str]]:
    """Rename a column that differs from a wanted name only by case or spacing, and say so."""
    header, notes = list(names), []
    for name in wanted:
        near = [k for k, other in enumerate(header) if spelling_key(other) == spelling_key(name)]
        if len(near) == 1 and header[near[0]] not in wanted:
            if tidy(name) != header[near[0]]:
                notes.append(f"Read column {header[near[0]]!r} as {name!r}.")
            header[near[0]] = name
    return header, notes


def joined_factors(parts: Sequence[Factor]) -> Factor:
    joined = parts[0]
    if len(parts) > 1:
        levels = tuple(dict.fromkeys(level for part in parts for level in part.levels))
        joined = Factor(np.concatenate([part.recoded(levels).codes for part in parts]), levels)
    # A level of a row that was left out must not reach the typing rules.
    return joined.without_unused_levels()
