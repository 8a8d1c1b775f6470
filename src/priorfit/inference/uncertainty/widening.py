"""The same model under a prior that is tighter or wider."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats, Mask
from priorfit.errors import InputError
from priorfit.likelihood.links import Curvature
from priorfit.model.model import Model, fitted
from priorfit.objective.loss import Loss
from priorfit.priors import Flat, Jeffreys, MultivariateNormal, Normal


def require_scaled_prior(model: Model) -> None:
    if all(isinstance(group.prior, Flat | Jeffreys) for group in model.groups):
        raise InputError(
            'sensitivity() widens and tightens a prior, and this fit has none with a scale. Try prior="weak".'
        )


def widened(model: Model, width: float) -> Model:
    """Refit with every scale in force, learned or not, multiplied by `width`."""
    groups = [replace(group, prior=_widened(group.prior, width)) for group in model.groups]
    model.rows()
    return fitted(model.training._replace(groups=groups))


def _widened(prior: Any, width: float) -> Any:
    if isinstance(prior, MultivariateNormal):
        return MultivariateNormal(prior.mean, prior.cov * width**2)
    scales = [field.name for field in fields(prior) if field.name.endswith("scale")]
    return replace(prior, **{name: np.multiply(getattr(prior, name), width) for name in scales})


def surprises(model: Model) -> tuple[Floats, Mask]:
    """Return how far each estimate is in its prior's tail, as a Normal score, and whether a bound decides its sign."""
    basis = model.mode.basis
    coef = basis.in_reported_order(basis.unwhitened(model.mode.coef))
    scores, one_sided = np.full(len(coef), np.nan), np.zeros(len(coef), dtype=bool)
    for group in model.groups:
        prior: Any = group.prior
        values = coef[group.positions]
        if isinstance(prior, MultivariateNormal):
            scores[group.positions] = (values - prior.means) / np.sqrt(prior.cov.diagonal())
            continue
        one_sided[group.positions] = prior.lower >= 0 or prior.upper <= 0
        if not isinstance(prior, Flat):
            scores[group.positions] = np.max([_score(part, values) for part in prior.factors()], axis=0)
    if (corners := model.mode.penalty.corners) is not None:
        is_held = (model.mode.coef == corners.lower) | (model.mode.coef == corners.upper)
        # The estimate cannot show how far beyond a bound the data are, but the slope there does.
        local = Loss(model.rows(), model.family).at(model.mode.coef, Curvature.EXPECTED)
        pressure = np.abs(local.gradient) / np.sqrt(model.dispersion * local.gram.diagonal())
        scores = np.fmax(scores, basis.in_reported_order(np.where(is_held, pressure, np.nan)))
    return scores[: model.layout.width], one_sided[: model.layout.width]


def _score(prior: Any, values: Floats) -> Floats:
    distances = np.abs(values - np.clip(prior.loc, prior.lower, prior.upper)) / prior.scale
    if isinstance(prior, Normal):
        return np.asarray(distances)
    tail = special.stdtr(prior.df, -distances) if hasattr(prior, "df") else np.exp(-distances) / 2
    return np.asarray(-special.ndtri(tail))
