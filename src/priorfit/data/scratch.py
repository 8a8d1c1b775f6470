"""Where a large temporary file goes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from priorfit.errors import InputError


def scratch_folder() -> str:
    """Many systems keep /tmp in memory, and mean /var/tmp for large files."""
    usual = tempfile.gettempdir()
    return "/var/tmp" if usual == "/tmp" and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else usual


@contextmanager
def writing_in(folder: str) -> Iterator[None]:
    """Blame the folder for an error, and not the user's data."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep the data in {folder} while it is used: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None
