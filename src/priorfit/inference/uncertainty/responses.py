"""Quantiles of a new response, whose mean and noise are both uncertain."""

from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats, Integers
from priorfit.posterior.crossing import crossing

_SERIES_TERMS = 32


def is_count(family: Any) -> bool:
    return bool(
        family.is_binary or "poisson" in family.name or family.name == "negative_binomial" or _power(family) == 1
    )


def _power(family: Any) -> float:
    return float(getattr(family, "power", 0 if family.name == "gaussian" else 1.5))


def variance(family: Any, mean: Floats, dispersion: Floats, theta: Floats, trials: Floats) -> Floats:
    if family.is_binary:
        return np.asarray(dispersion * mean * (1 - mean) * trials)
    return np.asarray(dispersion * (mean + mean**2 / theta if is_count(family) else mean ** _power(family)))


def chance_of_at_most(family: Any, y: Floats, mean: Floats, dispersion: Floats, theta: Floats, trials: Floats) -> Any:
    """Return the chance of at most `y`. A count is in units of the dispersion, and is smooth between whole numbers."""
    power = _power(family)
    if family.is_binary:
        left = trials / dispersion - y
        return np.where(left > 0, special.betainc(left.clip(1e-300), y + 1, 1 - mean), 1.0)
    if is_count(family):
        if np.isinf(theta).all():
            return special.gammaincc(y + 1, mean / dispersion)
        return special.betainc(theta, y + 1, theta / (theta + mean))
    if power == 0:
        return special.ndtr((y - mean) / dispersion**0.5)
    if power == 3:
        root = (dispersion * y) ** -0.5
        mirrored = 2 / (dispersion * mean) + special.log_ndtr(-root * (y / mean + 1))
        return special.ndtr(root * (y / mean - 1)) + np.exp(mirrored)
    if power >= 2:  # exact for the gamma family, and with the right mean and variance otherwise
        shape = mean ** (2 - power) / dispersion
        return special.gammainc(shape, y * shape / mean)
    # A Poisson number of gamma amounts. Where that number is large, evenly spaced terms stand for the others.
    rate, each = (mean ** (2 - power) / (dispersion * (2 - power)))[..., None], (2 - power) / (power - 1)
    stride = np.where(rate > 12, 11 * rate**0.5 / _SERIES_TERMS, 1)
    counts = np.where(rate > 12, rate - 5 * rate**0.5, 0).clip(0) + stride * np.arange(_SERIES_TERMS)
    chances = np.exp(special.xlogy(counts, rate) - rate - special.gammaln(counts + 1))
    below = np.where(counts > 0, special.gammainc(counts * each, (y / mean)[..., None] * rate * each), 1.0)
    return np.vecdot(chances, below) / chances.sum(axis=-1)


def response_quantiles(
    family: Any, means: Floats, weights: Floats, dispersion: Floats, theta: Floats, trials: Floats, probability: float
) -> Floats:
    """Mix over the columns of `means` and `dispersion`, which have a row for each new row, and of `theta`."""
    counts, on_logs, score = is_count(family), family.name != "gaussian", special.ndtri(probability)
    central = int(weights.argmax())
    unit = dispersion[:, central] if counts else np.ones(len(means))
    centres = means * trials[:, None] if family.is_binary else means
    noise = variance(family, means[:, central], dispersion[:, central], theta[central], trials) ** 0.5 / unit
    centres = centres / unit[:, None] + 0.5 * counts
    if on_logs:
        noise, centres = (noise / centres[:, central]).clip(1e-9, 2), np.log(centres.clip(1e-300, 1e300))
    start = centres[:, central]
    spread = np.hypot(noise, np.sqrt((centres - start[:, None]) ** 2 @ weights))

    def response(x: Floats) -> Floats:
        return np.exp(x) - counts if on_logs else x

    def beyond(x: Floats, rows: Integers) -> Floats:
        below = chance_of_at_most(
            family, response(x)[:, None], means[rows], dispersion[rows], theta, trials[rows, None]
        )
        return np.asarray(special.ndtri((below @ weights).clip(1e-15, 1 - 1e-15)) - score)

    gap = beyond(start, np.arange(len(means)))
    side = np.where(gap > 0, -1.0, 1.0)
    step = side * spread * np.abs(gap).clip(1e-3, 5)
    found = response(crossing(lambda x, rows: side[rows] * beyond(x, rows), start, -np.abs(gap), step, 1e-5))
    if not counts:
        return found
    return np.asarray((np.ceil(found - 1e-9) * unit + 0.0).clip(0, trials if family.is_binary else None))
