"""Real fits without one row, and what each then predicts for it."""

from dataclasses import replace

import numpy as np

from priorfit.arrays import Floats, Integers
from priorfit.checking.stepping import copies_of
from priorfit.data.observations import Observations
from priorfit.design.design import Design
from priorfit.design.encoders import TermEncoder
from priorfit.design.rows import Rows
from priorfit.design.term_predictors import TermPredictors
from priorfit.errors import InputError, NoEstimateError
from priorfit.model.model import Model
from priorfit.objective.loss import Loss
from priorfit.objective.penalty import Penalty
from priorfit.objective.resolution import free_columns
from priorfit.solver.estimation import estimate
from priorfit.solver.mode import Mode, find_mode
from priorfit.solver.problem import Problem

_MOST_REFITS = 250
_FEWEST_REFITS = 2
_CELLS_FOR_REFITS = 20_000_000


def affordable_refits(mode: Mode) -> int:
    """Return how many refits take about half a second, or as long as a few fits of large data."""
    shape = mode.loss.rows.shape
    side = min(int(np.count_nonzero(mode.free < shape.square)), shape.rows)
    cells = shape.rows * (10 * shape.predictors + shape.dense * (1 + side / 100) + 10 * shape.entries)
    return int(
        np.clip(_CELLS_FOR_REFITS / (cells + side**2 * (side + shape.levels) / 100), _FEWEST_REFITS, _MOST_REFITS)
    )


def refit_with_prior_held(
    problem: Problem, mode: Mode, penalty: Penalty, dispersion: float, row: int, is_near: bool
) -> Floats:
    """Return the row's eta under the same penalty, which is on the scale of the deviance."""
    family, near = mode.loss.family, None
    reduced = _on_rows(problem, *_without(problem.rows.response(), row))
    if is_near and mode.basis.whitening is None and not mode.on_boundary:
        near = Mode(
            Loss(reduced.rows, family, mode.loss.is_implicit), mode.penalty, mode.basis, mode.coef, mode.deviance
        )
    refit = find_mode(reduced, family, penalty.times(1 / dispersion), dispersion, near)
    return _predictor(refit, problem.rows.design.take(np.array([row])), problem.rows.response(), row)


def scales_with_data(model: Model) -> bool:
    """Tell whether the prior's meaning came from the rows: by its own scale, or by a transform such as `scale(x)`."""
    encoder = model.training.encoder
    has_state = isinstance(encoder, TermEncoder) and any(encoder.variables.state.values())
    return any(has_state or group.adapted for group in model.groups)


def refit_from_scratch(model: Model, row: int) -> Floats:
    """Return the row's eta, with transforms, centres, the prior's scales and the dispersion all learned without it."""
    training, whole = model.training, model.training.problem
    others, observed = _without(whole.rows.response(), row)
    if (encoded := _encoded_again(model, others, observed, row)) is None:
        encoded = _on_rows(whole, others, observed), whole.rows.design.take(np.array([row]))
    refit = estimate(encoded[0], training.likelihood, training.groups, float(copies_of(observed).sum()))
    return _predictor(refit.mode, encoded[1], whole.rows.response(), row)


def _encoded_again(model: Model, others: Integers, observed: Observations, row: int) -> tuple[Problem, Design] | None:
    """Read a formula's columns from the other rows alone, unless those would not have a place for this one."""
    training, (frame, length, kept) = model.training, model.training.origin
    if not isinstance(training.encoder, TermEncoder) or frame is None:
        return None
    places = np.arange(length) if kept is None else kept
    try:
        predictors = TermPredictors(training.encoder.parsed, frame)
        layout = predictors.select(places[others], observed.copies)
        if layout.names != model.layout.names:
            return None
        built = predictors.build(free_columns(training.groups, layout.width))
        assert isinstance(built.encoder, TermEncoder)
        columns = {name: frame[name][places[[row]]] for name in built.encoder.columns}
        design = built.encoder.design(built.encoder.variables.read(columns, 1, None))
    except InputError:
        return None
    return Problem(Rows(built.design, observed), built.basis, layout, built.rounding, training.problem.response), design


def _without(observed: Observations, row: int) -> tuple[Integers, Observations]:
    """Return the rows that are left when one copy of a row goes, and their observations."""
    everyone = np.arange(len(observed.y))
    if observed.copies is None or observed.weight is None or observed.copies[row] <= 1:
        others = np.delete(everyone, row)
        return others, observed.take(others)
    copies = observed.copies - (everyone == row)
    return everyone, observed._replace(copies=copies, weight=observed.weight * (copies / observed.copies))


def _on_rows(problem: Problem, others: Integers, observed: Observations) -> Problem:
    if not len(others):
        raise NoEstimateError("No rows are left.")
    base = problem.base and _on_rows(problem.base, others, observed)
    return replace(problem, rows=Rows(problem.rows.design.take(others), observed), base=base)


def _predictor(mode: Mode, design: Design, observed: Observations, row: int) -> Floats:
    coef = mode.basis.unwhitened(mode.coef)
    return Rows(design, observed.take(np.array([row]))).each(lambda chunk: chunk.predictor(coef))[0]
