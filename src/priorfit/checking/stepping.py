"""Leaving out each row by one Newton step from the mode, which is exact for a Gaussian model with Normal priors."""

from typing import NamedTuple

import numpy as np

from priorfit.arrays import Floats
from priorfit.data.observations import Observations
from priorfit.design.rows import Chunk
from priorfit.likelihood.family import Family
from priorfit.likelihood.links import Curvature
from priorfit.solver.cholesky import Cholesky
from priorfit.solver.factor import Factor
from priorfit.solver.mode import Mode


class Steps(NamedTuple):
    """A value for each row."""

    eta: Floats  # as the other rows predict it
    deviance: Floats  # of one copy, there
    move: Floats  # how far that is from the fitted eta
    variance: Floats  # of the fitted eta, over the dispersion
    leverage: Floats
    influence: Floats  # the squared length of the step, in standard errors, times the dispersion


class Stepper:
    """The curvature at a mode, and the step that takes a row's share out of it."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.family, self.rows = mode, mode.loss.family, mode.loss.rows
        self.factor, self.curvature = _factor(mode)

    def steps(self) -> Steps:
        return Steps(*map(np.concatenate, zip(*self.rows.each(self._of_chunk), strict=True)))

    def terms(self, chunk: Chunk) -> tuple[Floats, Floats, Floats]:
        """Return each row's eta, and its unweighted slope and bend."""
        eta = chunk.predictor(self.mode.coef)
        _, slope, bend = self.family.terms(chunk.observed, eta, self.curvature)
        assert bend is not None
        return eta, slope, bend

    def _of_chunk(self, chunk: Chunk) -> Steps:
        (eta, slope, bend), weight = self.terms(chunk), weight_left_out(chunk.observed)
        variance = self.factor.variances(chunk.x.matrix())
        move, leverage = step_without(variance, weight * slope, weight * bend)
        deviance = unit_deviance(self.family, chunk.observed, eta + move)
        return Steps(eta + move, deviance, move, variance, leverage, move * weight * slope / (1 - leverage))


def step_without(variance: Floats, slope: Floats, bend: Floats) -> tuple[Floats, Floats]:
    """Return how far a row's eta moves when its slope and bend are taken from the objective, and its leverage."""
    leverage = variance * bend
    return variance * slope / (1 - leverage), leverage


def copies_of(observed: Observations) -> Floats:
    return np.ones(len(observed.y)) if observed.copies is None else observed.copies


def weight_left_out(observed: Observations) -> Floats:
    """Return the weight of one copy of each row, or of the whole row if it is less than a copy."""
    return observed.weighted(1 / np.maximum(copies_of(observed), 1))


def unit_deviance(family: Family, observed: Observations, eta: Floats) -> Floats:
    """Return the deviance of one copy of each row. A mean that the family does not allow is infinitely bad."""
    deviance = observed.weighted(2 * family.terms(observed, eta, Curvature.NONE)[0]) / copies_of(observed)
    return np.where(np.isnan(deviance), np.inf, deviance)


def _factor(mode: Mode) -> tuple[Factor, Curvature]:
    if not mode.loss.family.is_canonical and not mode.on_boundary:
        gram = mode.loss.at(mode.coef, Curvature.OBSERVED).gram
        assert gram is not None
        if (factor := Cholesky(mode.penalty.plus_curvature(gram))).is_exact:
            return factor, Curvature.OBSERVED
    return mode.factor, Curvature.EXPECTED
