"""The marginal likelihood of a fit, and the uncertainty that it leaves in the learned scales."""

import math

import numpy as np

from priorfit.arrays import Floats
from priorfit.inference.uncertainty.gaussians import Gaussians
from priorfit.model.model import Model
from priorfit.priors import Flat, Jeffreys, MultivariateNormal, Univariate
from priorfit.solver.evidence import Evidence, log_volume

_NUDGE = 1e-3


def improper_columns(model: Model) -> list[str]:
    """Name the columns whose prior is flat. Two evidences compare only if these are the same, in the same units."""
    is_proper = np.zeros(model.mode.basis.width, dtype=bool)
    for group in model.groups:
        prior = group.prior
        is_flat = isinstance(prior, Flat) and prior.upper - prior.lower == math.inf
        is_proper[group.positions] = not (is_flat or isinstance(prior, Jeffreys))
    return [model.layout.names_with_unreported[position] for position in np.flatnonzero(~is_proper)]


def log_evidence(model: Model) -> float:
    """Integrate the coefficients out, at the scales and the dispersion in force. A flat prior has a density of 1.

    It is NaN with no prior or Jeffreys', with no likelihood, and for a mode on the boundary of a link.
    """
    mode, family, dispersion = model.mode, model.family, model.dispersion
    if not model.groups or mode.penalty.jeffreys or mode.on_boundary:
        return math.nan
    total = model.rows().sum(
        lambda c: c.observed.total_of_copies(family.log_likelihood(c.observed, c.predictor(mode.coef), dispersion))
    )
    # Undoing the centring keeps volumes, so the integral may be taken over the working coefficients.
    coef = mode.basis.in_reported_order(mode.basis.unwhitened(mode.coef))
    for group in model.groups:
        assert isinstance(group.prior, Univariate | MultivariateNormal)
        total += np.sum(group.prior.logpdf(coef[group.positions]))
    volume = log_volume(mode, dispersion) if mode.penalty.is_normal else _propagated_volume(model)
    return float(total + volume + len(coef) / 2 * math.log(2 * math.pi))


def _propagated_volume(model: Model) -> float:
    """Curvature at the mode says little of a prior with a kink, a bound or heavy tails."""
    fitted = Gaussians(model).fitted
    return fitted.log_evidence + model.mode.objective / model.dispersion if fitted.factor.is_explicit else math.nan


def scale_posterior(model: Model) -> tuple[Evidence, Floats]:
    """Return the log posterior of the scales that were learned by their evidence, and its mode."""
    model.rows()
    training = model.training
    scales = [scale for scale in model.learned if scale.group.is_learned_by_evidence]
    evidence = Evidence(training.problem, training.likelihood, model.groups, scales, model.n, model.mode)
    point = [math.log(scale.scale) for scale in scales]
    if evidence.has_dispersion:
        point.append(math.log(model.dispersion) / 2)
    if evidence.has_theta:
        point.append(-math.log(model.aux["theta"]) / 2)
    return evidence, np.array(point)


def scale_covariance(model: Model) -> Floats:
    """Return the inverse curvature at the mode of `scale_posterior`. A variable on its boundary has no variance."""
    evidence, point = scale_posterior(model)
    top = evidence.at(point)
    free = np.flatnonzero(~top.spent & (np.square(top.gradient) < 0.1 * top.curvature.diagonal()))
    nudges = _NUDGE * np.eye(len(point))[free]
    bend = np.array([top.gradient - evidence.at(point + nudge).gradient for nudge in nudges]).reshape(-1, len(point))
    values, vectors = np.linalg.eigh((bend[:, free] + bend[:, free].T) / (2 * _NUDGE))
    covariance = np.zeros((len(point), len(point)))
    covariance[np.ix_(free, free)] = vectors / np.maximum(values, 1e-2) @ vectors.T
    return covariance
