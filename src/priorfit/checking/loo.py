"""Each row as the other rows predict it: by a Newton step where that can be trusted, and by a refit where not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from priorfit.arrays import Floats, Integers, Mask
from priorfit.checking.refitting import affordable_refits, refit_from_scratch, refit_with_prior_held, scales_with_data
from priorfit.checking.stepping import Stepper, Steps, copies_of, unit_deviance
from priorfit.design.moments import column_moments
from priorfit.design.rows import Chunk
from priorfit.errors import ConvergenceError, NoEstimateError
from priorfit.model.model import Model
from priorfit.objective.penalty import Penalty
from priorfit.objective.resolution import penalty_of
from priorfit.objective.units import WEAK_SCALE, measure_units
from priorfit.solver.mode import Mode, find_mode
from priorfit.solver.problem import Problem

METHODS = ("exact", "one step", "one step, in doubt", "refit", "refit, scaling learned again", "weak prior", "none")
EXACT, STEP, IN_DOUBT, REFIT, RELEARNED, WEAK_PRIOR, NO_ESTIMATE = range(len(METHODS))

_LONGEST_STEP = 0.07  # its error is at most about half its square
_NEARLY_ALONE = 1e-5  # what is left of a leverage of 1, below which the step has lost too many digits
_ALONE = 1e-9
_HIGH_LEVERAGE = 0.5
_COST_OF_FAILING = 20  # in refits


@dataclass(frozen=True)
class Held:
    """A value for each row."""

    eta: Floats
    deviance: Floats
    method: Integers


@dataclass(frozen=True)
class Trial:
    """A mode under a fixed penalty, which is on the scale of the deviance and in the problem's own coordinates."""

    problem: Problem
    penalty: Penalty
    dispersion: float
    mode: Mode

    @classmethod
    def of(cls, model: Model) -> "Trial":
        model.rows(current=True)
        problem, dispersion = model.training.problem, model.dispersion if model.dispersion > 0 else 1.0
        return cls(problem, penalty_of(model.groups, problem.basis).times(dispersion), dispersion, model.mode)

    def under(self, penalty: Penalty) -> "Trial":
        near = self.mode
        mode = find_mode(self.problem, near.loss.family, penalty.times(1 / self.dispersion), self.dispersion, near)
        return Trial(self.problem, penalty, self.dispersion, mode)

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.mode)

    @cached_property
    def steps(self) -> Steps:
        return self.stepper.steps()

    @cached_property
    def copies(self) -> Floats:
        return copies_of(self.problem.rows.response())

    def mean(self, values: Floats) -> float:
        return float(self.copies @ values / self.copies.sum())

    @property
    def train_risk(self) -> float:
        return self.mode.deviance / float(self.copies.sum())

    @cached_property
    def is_alone(self) -> Mask:
        """The rows that alone decide something, so that no step can leave them out."""
        return np.asarray(~(self.steps.leverage < 1 - _ALONE))

    @cached_property
    def unpenalised(self) -> Mask:
        """The working columns with no prior, but for the intercept."""
        flat, problem = self.penalty.flat_columns(), self.problem
        return flat & problem.basis.in_working_order(np.arange(len(flat)) >= problem.layout.has_intercept)

    @cached_property
    def _weak_tightness(self) -> Floats:
        units = measure_units(self.problem.rows, self.mode.loss.family, self.problem.rounding)
        return np.where(self.unpenalised, units.columns * self.dispersion**0.5 / (WEAK_SCALE * units.response), 0)

    def plus_weak_prior(self, strength: float = 1.0) -> Penalty:
        """Return the penalty, with a multiple of the weak prior on the columns that have none."""
        own = 0 if self.penalty.tightness is None else self.penalty.tightness
        return replace(self.penalty, tightness=own + strength**0.5 * self._weak_tightness)

    @cached_property
    def held(self) -> Held:
        """Every row left out in turn, with the penalty held."""
        held = self._refined(np.ones(len(self.copies), dtype=bool))
        lost = held.method == NO_ESTIMATE
        if lost.any() and self.unpenalised.any():
            weak = self.under(self.plus_weak_prior())._refined(lost)
            held.eta[lost], held.deviance[lost] = weak.eta[lost], weak.deviance[lost]
            held.method[lost & (weak.method != NO_ESTIMATE)] = WEAK_PRIOR
        return held

    def _refined(self, wanted: Mask) -> Held:
        """Refit the most doubtful of the wanted rows, as far as the budget goes."""
        steps, doubt = self.steps, self._doubt() * wanted
        method = np.where(doubt > 1, IN_DOUBT, EXACT if self._is_exact else STEP)
        method[self.is_alone] = NO_ESTIMATE
        held = Held(steps.eta.copy(), steps.deviance.copy(), method)
        held.deviance[self.is_alone] = np.inf
        doubt[self.is_alone & wanted] = 1 + 1e-9  # last in the queue, as a refit will hardly find an estimate
        refit = partial(refit_with_prior_held, self.problem, self.mode, self.penalty, self.dispersion)
        self.refit(held, _largest(doubt, 1, affordable_refits(self.problem.rows)), refit, REFIT)
        return held

    def refit(self, held: Held, rows: Integers, predictor: Callable[[int], Floats], method: int) -> None:
        """Replace these rows' values in `held`."""
        observed, budget = self.problem.rows.response(), affordable_refits(self.problem.rows)
        for row in rows:
            if budget <= 0:
                return
            budget -= 1
            try:
                held.eta[[row]] = eta = predictor(row)
            except (NoEstimateError, ConvergenceError):
                budget -= _COST_OF_FAILING
                if method == REFIT:
                    held.method[row] = NO_ESTIMATE
            else:
                held.deviance[[row]] = unit_deviance(self.mode.loss.family, observed.take(np.array([row])), eta)
                held.method[row] = method

    @property
    def _is_exact(self) -> bool:
        return self.mode.loss.family.is_quadratic

    def _doubt(self) -> Floats:
        """Return how far each step is from being trustworthy, where 1 is the limit."""
        steps, family = self.steps, self.mode.loss.family
        doubt = _NEARLY_ALONE / np.abs(1 - steps.leverage)
        if not family.is_quadratic:
            length = np.abs(steps.move / (steps.eta - steps.move) if family.link.has_units else steps.move)
            doubt = np.maximum(doubt, length / _LONGEST_STEP)
        return np.where(np.isfinite(doubt + steps.deviance), doubt, 1e300)


def leave_one_out(model: Model, trial: Trial) -> Held:
    """Hold the prior fixed, except for the rows that could have set its scale to suit themselves."""
    held = trial.held
    if 2 * np.count_nonzero(held.method >= WEAK_PRIOR) > len(held.method):
        raise NoEstimateError(
            "Leave-one-out has no answer: most rows are needed for an estimate to exist. "
            'Use prior="learn", fewer columns or more rows.'
        )
    if scales_with_data(model):
        held = Held(held.eta.copy(), held.deviance.copy(), held.method.copy())
        sway = np.fmax(trial.steps.leverage, _share_of_spread(trial))
        rows = _largest(sway, _HIGH_LEVERAGE, max(affordable_refits(trial.problem.rows) // 10, 1))
        trial.refit(held, rows, partial(refit_from_scratch, model), RELEARNED)
    return held


def _share_of_spread(trial: Trial) -> Floats:
    """Return each row's largest share of a numeric column's variance, which shrinkage hides from the leverage."""
    rows = trial.problem.rows
    moments, dense = column_moments(rows), slice(rows.shape.dense)
    is_numeric = (moments.spread() == moments.deviation) & (moments.deviation > 0)
    scale = np.where(is_numeric, 1 / moments.deviation, 0)[dense]

    def of_chunk(chunk: Chunk) -> Floats:
        return np.asarray(np.abs((chunk.x.dense() - moments.mean[dense]) * scale).max(axis=1, initial=0))

    return np.asarray(np.concatenate(rows.each(of_chunk)) ** 2 * np.minimum(trial.copies, 1) / moments.total)


def _largest(values: Floats, above: float, most: int) -> Integers:
    rows = np.flatnonzero(values > above)
    return rows[np.argsort(-values[rows], kind="stable")[:most]]
