"""The uncertainty of a score that is a sum over rows."""

import math

import numpy as np

from priorfit.arrays import Floats


@np.errstate(all="ignore")
def error_of_total(values: Floats, weights: Floats) -> float:
    """Return the standard error of a sum over rows, with weights as copies."""
    n = weights.sum()
    squares = weights @ (values - weights @ values / n) ** 2
    return float(np.sqrt(squares * n / (n - 1))) if n > 1 else math.nan
