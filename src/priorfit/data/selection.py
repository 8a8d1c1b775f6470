"""Which rows are used."""

from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from priorfit.arrays import Integers, Mask
from priorfit.errors import counted, listing


def rows_kept(dropped: Iterable[Mask | None]) -> Integers | None:
    """Return the positions of the rows that no mask drops, or None if that is all of them."""
    masks = [mask for mask in dropped if mask is not None]
    if not masks or not (union := reduce(np.logical_or, masks)).any():
        return None
    return np.flatnonzero(~union)


def missing_note(missing: Mapping[str, Mask | None]) -> list[str]:
    """Return the note on rows with a missing value, if there are any."""
    masks = {name: mask for name, mask in missing.items() if mask is not None and mask.any()}
    if not masks:
        return []
    count = int(reduce(np.logical_or, masks.values()).sum())
    return [f"Dropped {counted(count, 'row')} with a missing value in {listing(list(masks), last='or')}."]
