"""What is left of the gamma function and its derivatives once Stirling's leading terms are taken out.

Likelihoods subtract those terms, which cancels every digit at large arguments. These forms keep them all.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike
from scipy import special

from priorfit.arrays import Floats

_SERIES_FROM = 15.0
_ORDERS = np.arange(2, 14, 2)
_BERNOULLI_NUMBERS = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])


def log_gamma_remainder(x: ArrayLike) -> Floats:
    """Return `lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2`."""
    x = np.asarray(x, dtype=float)
    direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi)
    series = polyval(x**-2, _BERNOULLI_NUMBERS / (_ORDERS * (_ORDERS - 1))) / x
    remainder: Floats = np.where(x < _SERIES_FROM, direct, series)
    return remainder


def digamma_remainder(x: ArrayLike) -> Floats:
    """Return `digamma(x) - log(x)`."""
    x = np.asarray(x, dtype=float)
    series = -0.5 / x - polyval(x**-2, _BERNOULLI_NUMBERS / _ORDERS) / x**2
    remainder: Floats = np.where(x < _SERIES_FROM, special.digamma(x) - np.log(x), series)
    return remainder


def trigamma_remainder(x: ArrayLike) -> Floats:
    """Return `trigamma(x) - 1 / x`."""
    x = np.asarray(x, dtype=float)
    series = 0.5 / x**2 + polyval(x**-2, _BERNOULLI_NUMBERS) / x**3
    remainder: Floats = np.where(x < _SERIES_FROM, special.zeta(2, x) - 1 / x, series)
    return remainder
