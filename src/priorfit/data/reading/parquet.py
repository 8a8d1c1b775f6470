"""Parquet files, whose columns keep the types that they declare."""

from collections.abc import Collection, Sequence

import duckdb
import numpy as np

from priorfit.data.columns import Column, Factor, as_column, looks_numeric
from priorfit.data.reading import duck
from priorfit.data.reading.levels import tidy
from priorfit.data.reading.numerals import EXACT_INTEGERS
from priorfit.data.reading.options import Options
from priorfit.data.reading.paths import LocalFile
from priorfit.data.reading.source import LevelOrder, Source
from priorfit.errors import InputError

_INTEGERS = {sign + size + "int" for sign in ("", "u") for size in ("tiny", "small", "big")} | {"integer", "uinteger"}
_TIMESTAMPS = {"date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamp with time zone"}
_NESTED = {"list", "array", "struct", "map", "blob"}


class Parquet(Source):
    declares_types = True

    def __init__(self, file: LocalFile, options: Options) -> None:
        self.file = file
        self.notes = []
        self._missing = [float(text) for text in options.missing if looks_numeric(text)]
        self._scan = f"read_parquet({duck.path_literal(file.path)}, hive_partitioning = false)"
        with file.blamed_for(duckdb.Error), duck.connect() as connection:
            table = connection.sql(f"FROM {self._scan}")
            self.names = [tidy(name) for name in table.columns]
            self._types = [kind.id for kind in table.types]

    def load(self, columns: Sequence[int], as_text: Collection[int], decimal: str | None) -> list[Column]:
        with self.file.blamed_for(duckdb.Error), duck.connect() as connection:
            return [(self._text if column in as_text else self._typed)(connection, column) for column in columns]

    def locate(self, row: int) -> str:
        return f"row {row + 1} of {self.file.name}"

    def level_order(self, column: int) -> LevelOrder | None:
        if self._types[column] != "varchar":
            return None
        import pyarrow as pa  # DuckDB does not show a column's dictionary
        from pyarrow.parquet import ParquetFile

        with self.file.blamed_for(pa.ArrowException, OSError), ParquetFile(self.file.path) as file:
            field = file.schema_arrow.field(column)
            # Only pandas and R give an order to levels that are not ranked.
            is_chosen = not {b"pandas", b"r"}.isdisjoint(file.schema_arrow.metadata or ())
            if not (pa.types.is_dictionary(field.type) and (field.type.ordered or is_chosen)):
                return None
            chunks = file.read([field.name]).column(0).chunks
        levels = dict.fromkeys(tidy(level) for chunk in chunks for level in chunk.dictionary.to_pylist())
        return LevelOrder(tuple(levels), field.type.ordered)

    def require_flat(self, column: int) -> None:
        if self._types[column] in _NESTED:
            raise InputError(
                f"Column {self.names[column]!r} of {self.file.name} holds a {self._types[column]} in each row, "
                "not a number, text or a date."
            )

    def _typed(self, connection: duck.Connection, column: int) -> Column:
        kind, cell = self._types[column], f"#{column + 1}"
        if kind in _TIMESTAMPS or kind == "interval":
            cell = f"to_microseconds(epoch_us({cell}))"
        elif kind == "decimal":
            cell = f"{cell}::DOUBLE"
        elif kind not in (*_INTEGERS, "float", "double", "boolean"):
            return self._text(connection, column)
        values = connection.execute(f"SELECT {cell} AS v FROM {self._scan}").fetchnumpy()["v"]
        numbers, is_missing = np.ma.getdata(values), np.ma.getmaskarray(values)
        if numbers.dtype.kind == "m":
            return as_column(np.where(is_missing, np.timedelta64("NaT"), numbers), self.names[column])
        if kind == "boolean":
            return self._text(connection, column) if is_missing.any() else numbers
        if kind in _INTEGERS and (numbers[~is_missing] >= EXACT_INTEGERS).any():
            return self._text(connection, column)
        is_missing = is_missing | np.isin(numbers, self._missing)
        return np.where(is_missing, np.nan, numbers) if is_missing.any() else numbers

    def _text(self, connection: duck.Connection, column: int) -> Factor:
        name = f"v{column}"
        connection.execute(
            f"CREATE OR REPLACE TABLE cells AS SELECT coalesce(#{column + 1}::VARCHAR, '') AS {name} FROM {self._scan}"
        )
        return duck.fetch_factor(connection, "cells", name)
