"""Everything that a regression knows of a row besides its predictors."""

from typing import NamedTuple

from priorfit.arrays import Array, Floats


class Observations(NamedTuple):
    """Parallel arrays, each None where it would be all ones (or, for the offset, all zeros)."""

    y: Floats
    weight: Floats | None = None  # copies * precision * trials: what multiplies a row's loss
    offset: Floats | None = None  # includes the log of the exposure, under a log link
    exposure: Floats | None = None  # under any other link
    copies: Floats | None = None
    precision: Floats | None = None
    trials: Floats | None = None

    def take(self, rows: slice | Array) -> "Observations":
        return self._make(None if values is None else values[rows] for values in self)

    def weighted(self, values: Floats) -> Floats:
        """Multiply each row's value, or row of values, by its weight."""
        return values if self.weight is None else (values.T * self.weight).T

    def total(self, values: Floats) -> float:
        """Return the weighted sum of one value for each row."""
        return float(values.sum() if self.weight is None else values @ self.weight)

    def total_of_copies(self, values: Floats) -> float:
        return float(values.sum() if self.copies is None else values @ self.copies)
