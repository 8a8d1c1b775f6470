"""A block of the design's rows, small enough to stay in cache."""

import numpy as np

from priorfit.arrays import Floats, Sparse
from priorfit.design.accurate import accurate_product


class Block:
    """Dense columns (the intercept first), followed by sparse ones in CSR form."""

    __slots__ = ("_dense", "sparse")

    def __init__(self, dense: Floats, sparse: Sparse | None = None) -> None:
        self._dense, self.sparse = dense, sparse

    def __len__(self) -> int:
        return len(self._dense)

    def dense(self) -> Floats:
        return self._dense

    def scaled_dense(self, factors: Floats, dtype: type = float) -> Floats:
        """Return the dense columns with each row multiplied by its factor."""
        scaled: Floats = np.multiply(self._dense, factors[:, None], dtype=dtype)
        return scaled

    def times(self, coef: Floats) -> Floats:
        if self.sparse is None:
            return self._dense.dot(coef)  # type: ignore[no-any-return]
        split = self._dense.shape[1]
        return np.asarray(self._dense @ coef[:split] + self.sparse @ coef[split:])

    def transposed_times(self, values: Floats) -> Floats:
        head: Floats = self._dense.T.dot(values)
        return head if self.sparse is None else np.concatenate([head, self.sparse.T @ values])

    def matrix(self) -> Floats | Sparse:
        """Return all the columns as one matrix, which is sparse if any column is."""
        if self.sparse is None:
            return self.dense()
        from scipy import sparse

        return sparse.hstack([sparse.csr_array(self.dense()), self.sparse], format="csr")

    def densified(self) -> "Block":
        return self if self.sparse is None else Block(np.hstack([self.dense(), self.sparse.toarray()]))

    def whitened(self, whitening: Floats) -> "Block":
        """Multiply the leading columns by a square matrix, without the rounding that would undo its purpose."""
        dense, sparse, size = self.dense(), self.sparse, len(whitening)
        if size > dense.shape[1]:
            dense, sparse = self.densified().dense(), None
        return Block(np.hstack([accurate_product(dense[:, :size], whitening), dense[:, size:]]), sparse)


class BorrowedBlock(Block):
    """Rows of the user's own array. The intercept and the centring apply to the products, so nothing is copied."""

    __slots__ = ("_centre",)

    def __init__(self, raw: Floats, centre: Floats) -> None:
        super().__init__(raw)
        self._centre = centre

    def dense(self) -> Floats:
        return with_intercept(self._dense, self._centre)

    def scaled_dense(self, factors: Floats, dtype: type = float) -> Floats:
        scaled = with_intercept(self._dense, self._centre, dtype)
        scaled *= factors.astype(dtype, copy=False)[:, None]
        return scaled

    def times(self, coef: Floats) -> Floats:
        product = self._dense @ coef[1:]
        product += coef[0] - self._centre @ coef[1:]
        return product

    def transposed_times(self, values: Floats) -> Floats:
        total = values.sum(axis=0, keepdims=True)
        return np.concatenate([total, self._dense.T @ values - np.multiply.outer(self._centre, total[0])])


def with_intercept(raw: Floats, centre: Floats, dtype: type = float) -> Floats:
    """Return a column of ones, then `raw - centre`."""
    # Short rows make short inner loops, so a narrow matrix is laid out by column.
    by_column = raw.shape[1] < 16 or raw.strides[0] < raw.strides[1]
    dense: Floats = np.empty((len(raw), raw.shape[1] + 1), dtype, order="F" if by_column else "C")
    dense[:, 0] = 1
    np.subtract(raw, centre, out=dense[:, 1:], order="F" if by_column else "C")
    return dense
