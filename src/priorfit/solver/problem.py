"""A regression as the solver sees it."""

from dataclasses import dataclass

import numpy as np

from priorfit.arrays import Floats
from priorfit.design.gram import as_dense
from priorfit.design.layout import Basis, Layout
from priorfit.design.predictors import Rounding
from priorfit.design.rows import Rows

USE_A_PRIOR = 'prior="weak"'


@dataclass(frozen=True, slots=True)
class Problem:
    """The rows in working coordinates, before any whitening, and the names with which to explain a failure."""

    rows: Rows
    basis: Basis
    layout: Layout
    rounding: Rounding
    response: str

    def columns_in(self, directions: Floats, sizes: Floats) -> list[str]:
        """Name the reported columns that take part in any of these directions, given each working column's size."""
        shares = np.abs(directions) * sizes[:, None]
        directions = np.where(shares > 1e-6 * shares.max(axis=0), directions, 0)
        # Undoing the centring cancels the columns that only it brought in.
        left = np.abs(as_dense(self.basis.matrix @ directions))
        involved = (left > 1e-6 * as_dense(abs(self.basis.matrix) @ np.abs(directions))).any(axis=1)
        return [self.layout.names[position] for position in np.flatnonzero(involved)]

    def names(self, working: Floats) -> list[str]:
        """Name the working columns that a mask marks."""
        return [self.layout.names[position] for position in np.flatnonzero(self.basis.in_reported_order(working))]
