"""The loops that NumPy cannot express. Importing this module loads Numba, so only large fits do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compile on first use, keeping the result on disk if any cache folder is writable."""
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True, fastmath={"contract", "reassoc"}))
    except RuntimeError:
        return cast(F, numba.njit(function, nogil=True, fastmath={"contract", "reassoc"}))


@compiled
def scatter_gram(starts: Any, columns: Any, values: Any, dense: Any, weights: Any, lower: Any, diagonal: Any) -> None:
    """Add the sparse columns' rows of `X' W X`: their diagonal, and what lies to the left of it."""
    width = numba.uint64(dense.shape[1])
    for row in range(len(weights)):
        first = numba.uint64(starts[row])
        for entry in range(first, numba.uint64(starts[row + 1])):
            column = numba.uint64(columns[entry])
            weighted = weights[row] * values[entry]
            diagonal[column] += weighted * values[entry]
            for other in range(width):
                lower[column, other] += weighted * dense[row, other]
            for earlier in range(first, entry):
                lower[column, width + numba.uint64(columns[earlier])] += weighted * values[earlier]
