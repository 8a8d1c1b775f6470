"""Writing a file so that a reader finds either the old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file to fill, which takes the place of `path` if no error is raised."""
    target = Path(path).expanduser()
    if target.exists() and not (target.is_file() or target.is_dir()):  # a pipe or a device is not to be replaced
        yield target
        return
    target = target.resolve()
    temporary = target.parent / f".{secrets.token_hex(8)}{target.suffix}"
    try:
        temporary.touch(exist_ok=False)
        if target.is_file():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    except OSError as error:
        if error.filename != str(temporary):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()
