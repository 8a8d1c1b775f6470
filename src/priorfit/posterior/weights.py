"""Weighted draws: Pareto smoothing, quantiles and resampling."""

import math

import numpy as np

from priorfit.arrays import Floats, Integers


def normalised(log_weights: Floats) -> Floats:
    """Return weights that add up to 1. NaN counts as no weight."""
    weights = np.nan_to_num(np.exp(log_weights - np.fmax.reduce(log_weights)))
    return np.asarray(weights / weights.sum())


def effective_size(weights: Floats) -> float:
    return float(np.nan_to_num(1 / (weights @ weights)))


def pareto_smoothed(log_weights: Floats) -> tuple[Floats, float]:
    """Return normalised weights whose largest follow a fitted Pareto tail, and its shape: over 0.7 is unreliable.

    The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024), with the fit of Zhang and Stephens (2009).
    """
    weights = normalised(log_weights)
    size = int(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    order = np.argsort(weights)[-size - 1 :]
    cut, excess = weights[order[0]], weights[order[1:]] - weights[order[0]]
    if not cut > 0:
        return weights, math.inf
    if excess[size // 4] <= 1e-9 * cut:
        return weights, 0.0
    rates = 1 / excess[-1] + (1 - np.sqrt(40 / (np.arange(40) + 0.5))) / (3 * excess[size // 4])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = normalised(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = float(np.log1p(-rate * excess).mean())
    scale, shape = -shape / rate, (size * shape + 5) / (size + 10)
    smooth = cut + scale * np.expm1(-shape * np.log1p(-(np.arange(size) + 0.5) / size)) / shape
    weights[order[1:]] = np.minimum(smooth, weights[order[-1]])
    return weights / weights.sum(), shape


def weighted_quantiles(values: Floats, weights: Floats, probabilities: Floats) -> Floats:
    """Return quantiles, of shape (quantities, probabilities), of `values` of shape (quantities, draws)."""
    order = np.argsort(values, axis=1)
    ordered = weights[order]
    return interpolated(probabilities, np.cumsum(ordered, axis=1) - ordered / 2, np.take_along_axis(values, order, 1))


def interpolated(at: Floats, x: Floats, y: Floats) -> Floats:
    """Do `np.interp` for each row of `x` and `y`, at points that all rows share."""
    above = np.column_stack([(x < point).sum(axis=1) for point in at]).clip(1, x.shape[1] - 1)
    x0, x1, y0, y1 = (np.take_along_axis(part, above - back, 1) for part in (x, y) for back in (1, 0))
    return np.asarray(y0 + np.nan_to_num((at - x0) / (x1 - x0)).clip(0, 1) * (y1 - y0))


def resampled(weights: Floats, count: int, generator: np.random.Generator) -> Integers:
    """Pick `count` draws in proportion to their weights, in order, with as few repeats as can be."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + generator.random()) / count).clip(
        0, len(weights) - 1
    )
