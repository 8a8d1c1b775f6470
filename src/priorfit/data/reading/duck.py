"""DuckDB, kept to local files. It finds a text file's separator."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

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
