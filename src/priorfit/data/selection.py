"""Which rows are used."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Dropped:
    """Counts of rows that are left out, which add up over the parts of a table."""

    incomplete: int
    missing: dict[str, int]  # by column
    weightless: dict[str, int]  # by role

    @classmethod
    def of(cls, missing: Mapping[str, Mask | None], weightless: Mapping[str, Mask | None]) -> "Dropped":
        masks = [mask for mask in missing.values() if mask is not None]
        return cls(int(reduce(np.logical_or, masks).sum()) if masks else 0, _counts(missing), _counts(weightless))

    def __add__(self, other: "Dropped") -> "Dropped":
        missing, weightless = _added(self.missing, other.missing), _added(self.weightless, other.weightless)
        return Dropped(self.incomplete + other.incomplete, missing, weightless)

    def notes(self) -> list[str]:
        names = listing([name for name, count in self.missing.items() if count], last="or")
        notes = [f"Dropped {counted(self.incomplete, 'row')} with a missing value in {names}."] if names else []
        zeros = {role: count for role, count in self.weightless.items() if count}
        return notes + [f"Dropped {counted(count, 'row')} with 0 for the {role}." for role, count in zeros.items()]


NONE_DROPPED = Dropped(0, {}, {})


def _counts(masks: Mapping[str, Mask | None]) -> dict[str, int]:
    return {name: 0 if mask is None else int(mask.sum()) for name, mask in masks.items()}


def _added(one: dict[str, int], other: dict[str, int]) -> dict[str, int]:
    return {name: one.get(name, 0) + other.get(name, 0) for name in one | other}
