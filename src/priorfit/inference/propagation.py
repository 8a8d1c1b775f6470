"""The volume of a posterior with kinks or bounds, by expectation propagation on the rest's quadratic at the mode."""

import math

import numpy as np

from priorfit.arrays import Floats
from priorfit.likelihood.links import Curvature
from priorfit.objective.penalty import Corners
from priorfit.solver.cholesky import Cholesky
from priorfit.solver.optimum import Mode

WIDEST = 2000

_DEPTH = 30  # how far a log density falls before the rest of it is ignored


def log_volume_with_corners(mode: Mode, dispersion: float) -> float:
    """Return the log of the integral of the posterior density over its value at the mode, or NaN if it is too wide.

    Each corner is replaced by the Normal factor that gives its coefficient the same mean and variance.
    """
    coef, penalty, corners = mode.coef, mode.penalty, mode.penalty.corners
    assert corners is not None
    if mode.loss.rows.shape.square > WIDEST:
        return math.nan
    local = mode.loss.explicit.at(coef, Curvature.EXPECTED)
    slope = -penalty.plus_gradient(local.gradient, coef) / dispersion
    curvature = penalty.plus_curvature(local.gram, coef, convex=True) * (1 / dispersion)
    own = np.flatnonzero((corners.rate > 0) | np.isfinite(corners.lower) | np.isfinite(corners.upper))
    sites = Corners(corners.rate[own] / dispersion, *((part - coef)[own] for part in corners[1:]))
    bend, tilt = np.zeros((2, len(coef)))
    bend[own], tilt[own] = sites.rate**2 / 2 + 1e-6 * curvature.diagonal()[own], -slope[own]
    value = math.nan
    for _ in range(200):
        factor = Cholesky(curvature.plus_diagonal(bend))
        means, variance = factor.solve(slope + tilt), factor.inverse_diagonal()[own]
        rest_bend, rest_tilt = np.maximum(1 / variance - bend[own], 1e-12 / variance), means[own] / variance - tilt[own]
        log_mass, mean, spread = _moments(sites, rest_tilt, rest_bend)
        replaced = (means[own] ** 2 / variance + np.log(2 * math.pi * variance)) / 2
        whole = ((slope + tilt) @ means + len(coef) * math.log(2 * math.pi) - factor.log_determinant()) / 2
        value, previous = float(whole + (log_mass - replaced).sum()), value
        if abs(value - previous) < 1e-6:
            return value
        bend[own] += 0.6 * (np.maximum(1 / spread - rest_bend, 1e-9 / spread) - bend[own])
        tilt[own] += 0.6 * (mean / spread - rest_tilt - tilt[own])
    return math.nan


def _moments(sites: Corners, tilt: Floats, bend: Floats) -> tuple[Floats, Floats, Floats]:
    """Integrate `exp(tilt t - bend t^2 / 2)` times each corner's factor: return the log mass, mean and variance."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    kink, points, widths = np.clip(sites.centre, sites.lower, sites.upper), [], []
    for low, high, slope in ((sites.lower, kink, tilt + sites.rate), (kink, sites.upper, tilt - sites.rate)):
        peak = np.clip(slope / bend, low, high)
        steepness = abs(slope - bend * peak)
        reach = 2 * _DEPTH / (steepness + np.sqrt(steepness**2 + 2 * _DEPTH * bend))
        first, last = np.maximum(low, peak - reach), np.minimum(high, peak + reach)
        points.append((first + last) / 2 + np.outer(nodes, last - first) / 2)
        widths.append(np.outer(weights, last - first) / 2)
    t = np.vstack(points)
    log_terms = np.log(np.vstack(widths)) + (tilt - bend * t / 2) * t
    log_terms -= sites.rate * (abs(t - sites.centre) - abs(sites.centre))
    log_mass = np.logaddexp.reduce(log_terms)
    shares = np.exp(log_terms - log_mass)
    mean = (shares * t).sum(axis=0)
    return log_mass, mean, (shares * (t - mean) ** 2).sum(axis=0)
