"""DuckDB, kept to local files, and its text columns as factors."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from priorfit.data.columns import Factor

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"


def connect() -> Connection:
    """Open a database in memory that installs no extension, prints nothing and writes nothing."""
    import duckdb

    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    )
    return connection.execute("SET enable_progress_bar = false")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """Name exactly one file, though DuckDB reads every path as a glob."""
    return literal(glob.escape(str(path)))


def fetch_factor(connection: Connection, table: str, column: str) -> Factor:
    """Fetch a text column without NULLs as codes, so that no Python string is made for each row."""
    connection.execute(f"CREATE TYPE {column}_levels AS ENUM (SELECT DISTINCT {column} FROM {table})")
    [(levels,)] = connection.execute(f"SELECT enum_range(NULL::{column}_levels)").fetchall()
    query = f"SELECT enum_code({column}::{column}_levels)::INTEGER AS code FROM {table}"
    return Factor(np.asarray(connection.execute(query).fetchnumpy()["code"]), tuple(levels))
