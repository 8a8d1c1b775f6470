"""The Cholesky factor of the curvature among the free coefficients, updated as they come and go."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from priorfit.arrays import Floats, Integers, Mask

# A column with less than this share of its square left, once the others are taken out, may be their sum.
_DEPENDENT = 1e-9


class Face(NamedTuple):
    """`root' root` is the curvature among the `members`. `root` is upper triangular."""

    members: Integers
    root: Floats

    @classmethod
    def empty(cls) -> "Face":
        return cls(np.empty(0, dtype=np.intp), np.empty((0, 0), order="F"))

    def solve(self, right: Floats) -> Floats:
        if not len(right):
            return right
        return blas.dtrsv(self.root, blas.dtrsv(self.root, right, trans=1), overwrite_x=1)  # type: ignore[no-any-return]

    def times(self, move: Floats) -> Floats:
        return blas.dtrmv(self.root, blas.dtrmv(self.root, move), trans=1)  # type: ignore[no-any-return]

    def square(self, move: Floats) -> float:
        half = blas.dtrmv(self.root, move)
        return float(half @ half)

    def joined(self, curvature: Floats, columns: Integers, insist: bool) -> "Face":
        """Add as many of the columns as are independent of the members and of each other.

        If none is, `insist` adds the first. That makes a long step which the data cannot see, and so pins some member.
        """
        size, rows = len(self.members), curvature[columns]
        cross = rows.take(self.members, axis=1).T
        if size:
            cross = blas.dtrsm(1.0, self.root, cross, trans_a=1, overwrite_b=1)
        own = rows.take(columns, axis=1)
        units = np.sqrt(np.where(own.diagonal() > 0, own.diagonal(), 1.0))
        left = (own - cross.T @ cross) / units / units[:, None]
        corner, failure = lapack.dpotrf(left)
        if failure or not corner.diagonal().min() ** 2 > _DEPENDENT:
            corner, order, rank, _ = lapack.dpstrf(left, _DEPENDENT)
            is_new = left.diagonal().max() > _DEPENDENT
            if not (is_new or insist):
                return self
            order = order[:rank] - 1 if is_new else np.zeros(1, dtype=int)
            corner = np.triu(corner[:rank, :rank]) if is_new else np.sqrt(np.maximum(left[:1, :1], 1e-13))
            columns, cross, units = columns[order], cross[:, order], units[order]
        root = np.empty((size + len(columns),) * 2, order="F")
        root[:size, :size], root[:size, size:] = self.root, cross
        root[size:, :size], root[size:, size:] = 0, corner * units
        return Face(np.concatenate([self.members, columns]), root)

    def without(self, leaving: Mask) -> "Face":
        first, kept = int(leaving.argmax()), np.flatnonzero(~leaving)
        columns = self.root.T[kept].T
        root = np.empty((len(kept),) * 2, order="F")
        root[:first], root[first:, :first] = columns[:first], 0
        if first < len(kept):
            # What is left below the first gap is a triangle and the leavers' rows, which one small QR merges.
            later = columns[:, first:]
            root[first:, first:] = lapack.dtpqrt(0, min(8, len(kept) - first), later[kept[first:]], later[leaving])[0]
        return Face(self.members[kept], root)
