"""The files that a command writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from priorfit.data.writing import writable_path
from priorfit.errors import InputError


def check_outputs(outputs: Mapping[str, str | None], inputs: Sequence[str]) -> None:
    """Refuse, before any work, an option's file that cannot be written or that would take the place of another."""
    taken = {Path(name).expanduser().resolve(): "an input" for name in inputs}
    for option, name in outputs.items():
        if name is None:
            continue
        target = writable_path(name).resolve()
        if target in taken:
            raise InputError(f"{option} {name} would overwrite {taken[target]}. Choose another name.")
        taken[target] = f"the file of {option}"
