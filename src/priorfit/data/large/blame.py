"""Which file Dask failed to read. Its readers' errors do not say."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import dask
from dask.optimization import cull

from priorfit.errors import InputError, listing

_FILE = re.compile(r".+\.(parquet|parq|pq|csv|tsv)(\.\w+)?", re.IGNORECASE)


@contextmanager
def naming_files(blocks: Sequence[Any], suspects: Iterable[int]) -> Iterator[None]:
    """After an error in reading, compute the suspected blocks again, and name the first that fails."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError):
        for index in suspects:
            try:
                dask.delayed(len)(blocks[index]).compute()
            except (OSError, ValueError) as error:
                files, reason = listing(_files_of(blocks[index]), last="or"), str(error).partition("\n")[0].rstrip(".")
                raise InputError(
                    f"Dask cannot read partition {index}{files and ', from '}{files}: {reason}."
                ) from error
        raise


def _files_of(block: Any) -> list[str]:
    """Look through the block's own tasks for paths."""
    found: dict[str, None] = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: Any) -> None:
            if (
                isinstance(item, str)
                and _FILE.fullmatch(item)
                and not item.startswith(("dask.", "pyarrow.", "pandas."))
            ):
                found[item] = None

    Finder(io.BytesIO()).dump(cull(dict(block.dask), [block.key])[0])
    return list(found)
