"""Reading a record's values with their shapes checked, and standing in for what a record does not hold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from priorfit.arrays import Floats, Integers
from priorfit.errors import FAILURES, InputError, listing

Record = dict[str, Any]

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
NEEDS_ROWS = "This needs the training rows, which a saved model does not keep. Fit the model again to get it."
_ERRORS = {error.__name__: error for error in FAILURES}


def floats(value: Any, *shape: int) -> Floats:
    """Return an array of this shape, in which one length may be -1 for any."""
    array = np.asarray(value, dtype=float)
    if array.ndim != len(shape) or any(want not in (-1, has) for want, has in zip(shape, array.shape, strict=True)):
        raise ValueError(f"an array has the shape {array.shape} in place of {shape}.")
    return array


def number(value: Any) -> float:
    return float(floats(value))


def positions(value: Any, limit: int, least: int = 0) -> Integers:
    array = floats(value, -1)
    if not ((array >= least) & (array < limit) & (array == np.rint(array))).all():
        raise ValueError(f"a position is not a whole number from {least} to {limit - 1}.")
    return array.astype(np.intp)


def label(value: Any) -> Any:
    return tuple(map(label, value)) if isinstance(value, list) else value


def labels(values: Any) -> tuple[Any, ...]:
    return tuple(map(label, values))


def texts(values: Any) -> tuple[str, ...]:
    if isinstance(values, str) or not all(isinstance(value, str) for value in values):
        raise ValueError("a list of text holds something else.")
    return tuple(values)


def attempted(compute: Callable[[], Any]) -> Any:
    """Return a result, or the reason why the fit has none, for `available` to raise again."""
    try:
        return compute()
    except FAILURES as error:
        return {"unavailable": str(error), "error": type(error).__name__}


def is_available(value: Any) -> bool:
    return not (isinstance(value, dict) and "unavailable" in value)


def available(value: Any) -> Any:
    if not is_available(value):
        raise _ERRORS.get(value["error"], InputError)(value["unavailable"])
    return value


def at_level(entries: dict[float, Any], tail: float) -> Any:
    """Return what was saved for the level that leaves this tail, or None."""
    return next((entry for level, entry in entries.items() if abs((1 - level) / 2 - tail) < 1e-12), None)


def other_level(entries: dict[float, Any]) -> InputError:
    return InputError(
        f"A saved model keeps this at a level of {listing(list(entries), last='or')}. Another level needs "
        'the training rows, except in interval(method="wald").'
    )


class Rowless:
    """Stands in for an object that held the rows. It has the attributes that it was given, and refuses any other."""

    def __init__(self, **kept: Any) -> None:
        self.__dict__.update(kept)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else InputError(NEEDS_ROWS)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise InputError(NEEDS_ROWS)


def rowless(**kept: Any) -> Any:
    return Rowless(**kept)
