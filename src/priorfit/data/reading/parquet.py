"""Parquet files, whose columns keep the types that they declare."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import types
from pyarrow.parquet import ParquetFile

from priorfit.data.columns import Column, Factor, as_column, looks_numeric
from priorfit.data.reading import source
from priorfit.data.reading.levels import tidy
from priorfit.data.reading.numerals import EXACT_INTEGERS
from priorfit.data.reading.options import Options
from priorfit.data.reading.paths import LocalFile
from priorfit.data.reading.source import LevelOrder, Source
from priorfit.errors import InputError

R = TypeVar("R")

_BUFFER_BYTES = 2**16  # for each column: without a buffer, Arrow reads a whole row group at once


class Parquet(Source):
    declares_types = True

    def __init__(self, file: LocalFile, options: Options) -> None:
        self.file = file
        self.notes = []
        self._missing = [float(text) for text in options.missing if looks_numeric(text)]
        with self._opened() as table:
            self._schema, self._length = table.schema_arrow, table.metadata.num_rows
        self.names = [tidy(name) for name in self._schema.names]
        self._types = [kind.value_type if types.is_dictionary(kind) else kind for kind in self._schema.types]

    def load(self, columns: Sequence[int], as_text: Collection[int], decimal: str | None) -> list[Column]:
        with self._opened() as table:
            return self._converted(table.read(self._fields(columns)), columns, as_text)

    def batches(
        self, columns: Sequence[int], as_text: Collection[int], decimal: str | None, keep: Callable[[list[Column]], R]
    ) -> list[R]:
        count = self._length * 8 * max(len(columns), 8) // source.BATCH_BYTES + 1
        rows = self._length // count + 1
        with self._opened() as table:
            batches = table.iter_batches(rows, columns=self._fields(columns))
            return [keep(self._converted(pa.table(batch), columns, as_text)) for batch in batches]

    def verbatim(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        with self._opened() as table:
            for batch in table.iter_batches(1 + 2_000_000 // max(len(columns), 16), columns=self._fields(columns)):
                yield [self._values(batch, column) for column in columns]

    def verbatim_type(self, column: int) -> Any:
        return self._schema.types[column]

    def bytes_in_memory(self) -> int:
        return int(8 * self._length * len(self.names))

    def locate(self, row: int) -> str:
        return f"row {row + 1} of {self.file.name}"

    def kind(self, column: int) -> str | None:
        kind = self._types[column]
        if types.is_null(kind) or not self._length:
            return None
        if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
            return "numbers"
        if types.is_date(kind) or types.is_timestamp(kind):
            return "dates with a time zone" if getattr(kind, "tz", None) else "dates"
        if types.is_duration(kind):
            return "durations"
        return "true and false" if types.is_boolean(kind) else "text"

    def level_order(self, column: int) -> LevelOrder | None:
        field = self._schema.field(column)
        # Only pandas and R give an order to levels that are not ranked.
        is_chosen = not {b"pandas", b"r"}.isdisjoint(self._schema.metadata or ())
        if self.kind(column) != "text" or not (types.is_dictionary(field.type) and (field.type.ordered or is_chosen)):
            return None
        levels: dict[str, None] = {}
        with self._opened() as table:
            for batch in table.iter_batches(2**20, columns=[field.name]):
                levels |= dict.fromkeys(map(tidy, batch.column(0).dictionary.to_pylist()))
        return LevelOrder(tuple(levels), field.type.ordered)

    def require_flat(self, column: int) -> None:
        if not self._is_flat(column):
            word = "list" if "list" in str(self._types[column]) else str(self._types[column]).partition("<")[0]
            raise InputError(
                f"Column {self.names[column]!r} of {self.file.name} holds a {word} in each row, "
                "not a number, text or a date."
            )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with (
            self.file.blamed_for(pa.ArrowException, OSError),
            ParquetFile(
                self.file.path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            ) as table,
        ):
            yield table

    def _is_flat(self, column: int) -> bool:
        return not (types.is_nested(self._types[column]) or "binary" in str(self._types[column]))

    def _fields(self, columns: Sequence[int]) -> list[str]:
        return list(dict.fromkeys(self._schema.names[column] for column in columns))

    def _values(self, table: Any, column: int) -> Any:
        name = self._schema.names[column]
        return table.column(table.schema.get_all_field_indices(name)[self._schema.names[:column].count(name)])

    def _converted(self, table: Any, columns: Sequence[int], as_text: Collection[int]) -> list[Column]:
        def converted(column: int) -> Column:
            values = self._values(table, column)
            if not self._is_flat(column) or isinstance(values.type, pa.BaseExtensionType):
                return _as_text(
                    pa.chunked_array([["" if v is None else str(v) for v in values.to_pylist()]], pa.string())
                )
            typed = None if column in as_text else self._typed(values, column)
            return _as_text(values) if typed is None else typed

        return list(map(converted, columns))

    def _typed(self, values: Any, column: int) -> Column | None:
        """Return numbers, days or booleans, or None where only text would lose nothing."""
        kind, declared = self.kind(column), self._types[column]
        if kind == "text" or (kind == "true and false" and values.null_count):
            return None
        if kind is None:
            return np.full(len(values), np.nan)
        if types.is_decimal(declared):
            values = values.cast(pa.string()).cast(pa.float64())  # the direct cast is not the nearest number
        numbers = values.to_numpy()
        if kind != "numbers":
            return as_column(numbers, self.names[column])
        if types.is_integer(declared) and (numbers >= EXACT_INTEGERS).any():
            return None
        is_missing = self._missing and np.isin(numbers, self._missing)
        return np.where(is_missing, np.nan, numbers) if np.any(is_missing) else numbers


def _as_text(values: Any) -> Factor:
    coded = values.cast(pa.large_string()).fill_null("").dictionary_encode().combine_chunks()
    return Factor(coded.indices.to_numpy(), tuple(coded.dictionary.to_pylist()))
