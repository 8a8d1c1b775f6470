"""A text file's separator, as DuckDB finds it."""

import glob
import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import duckdb

from priorfit.data.reading.paths import LocalFile

_OPTIONS = "all_varchar = true, null_padding = true, ignore_errors = true, quote = '\"', escape = '\"'"
# The sniffer would split 1,5;2,5 at its commas, and trips on a quoted cell that the sample cuts short.
_COMMA_NUMBER = r"[-\d. $€£]+,\d+[ \xa0]?[%€]?"
_MISLEADS_SNIFFER = re.compile(
    r'(?<![^,;\t|\n])"(?:[^"]|"")*+(?:"|\Z)'
    rf"|(?<=[;\t|]){_COMMA_NUMBER}(?=[;\t|\n])|(?<![^\n]){_COMMA_NUMBER}(?=[;\t|])"
)


def separator_of(file: LocalFile, first_lines: Sequence[str]) -> str:
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as cursor, file.blamed_for(duckdb.Error):
        sample = Path(folder, "head.csv")
        sample.write_text(_MISLEADS_SNIFFER.sub("0", "\n".join(first_lines or ["none"]) + "\n"), encoding="utf-8")
        pattern = glob.escape(str(sample)).replace("'", "''")  # DuckDB reads every path as a glob
        [(separator,)] = cursor.execute(f"SELECT Delimiter FROM sniff_csv('{pattern}', {_OPTIONS})").fetchall()
    return str(separator)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Open a database in memory that installs no extension, starts no thread and writes nothing."""
    off = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**off, "temp_directory": "", "threads": 1})
