"""From a problem to its mode, or to the reason why it has none."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from priorfit.arrays import Floats
from priorfit.design.gram import Gram
from priorfit.design.layout import Basis
from priorfit.design.rows import Chunk
from priorfit.errors import ConvergenceError
from priorfit.likelihood.family import Family
from priorfit.likelihood.links import Curvature
from priorfit.objective.loss import Loss
from priorfit.objective.penalty import Penalty
from priorfit.solver import rank
from priorfit.solver.cholesky import Cholesky
from priorfit.solver.newton import Newton
from priorfit.solver.problem import USE_A_PRIOR, Problem
from priorfit.solver.starts import average, start_search

# Below this conditioning, `X' W X` keeps too few digits for a standard error.
_ILL_CONDITIONED = 1e-8


@dataclass
class Mode:
    """The minimum of `loss + penalty`, in the coordinates of `basis`. The penalty is on the scale of the deviance."""

    loss: Loss
    penalty: Penalty
    basis: Basis
    coef: Floats
    deviance: float
    nearby: Gram  # a curvature from near the mode, good enough to step with
    nearby_factor: Cholesky | None  # its factor, if it is in fact the expected information at the mode
    on_boundary: bool = False

    @cached_property
    def factor(self) -> Cholesky:
        """The expected information plus the prior's precision, times the dispersion."""
        if self.nearby_factor is not None:
            return self.nearby_factor
        information = self.loss.at(self.coef, Curvature.EXPECTED).gram
        assert information is not None
        self.nearby = information
        return Cholesky(self.penalty.plus_curvature(information))

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom: the columns, less the share of each that its prior decides."""
        penalty, edf = self.penalty, float(self.penalty.width)
        if penalty.tightness is not None and penalty.tightness.any():
            edf -= float(penalty.tightness**2 @ self.factor.inverse_diagonal())
        if penalty.joint is not None:
            rows = np.pad(penalty.joint, ((0, 0), (0, penalty.width - penalty.joint.shape[1])))
            edf -= float(self.factor.variances(rows).sum())
        return edf


def find_mode(
    problem: Problem, family: Family, penalty: Penalty, dispersion: float | None, near: Mode | None = None
) -> Mode:
    """Minimise half the deviance plus the dispersion times the penalty, from a `near` mode if there is one.

    The dispersion may be None only where the penalty is flat.
    """
    search = _Search(problem, family, penalty.times(dispersion or 1.0), dispersion)
    search.begin(near)
    if search.converge():
        return search.mode()
    if not family.is_quadratic and family.name != "gaussian" and (mode := _mode_on_boundary(search)):
        return mode
    raise ConvergenceError(
        f"The {family.name} model with the {family.link.name} link did not converge. "
        f"Try {'the log link or ' * family.link.has_units}{USE_A_PRIOR}, and look for extreme values in the data."
    )


def remaining_gain(problem: Problem, mode: Mode, penalty: Penalty) -> float:
    """Return by how much one Newton step from a mode would lower the deviance, under another penalty."""
    search = _Search(problem, mode.loss.family, penalty, None)
    search.begin(mode)
    return search.newton.decrement


class _Search:
    """A Newton search that moves to whitened coordinates when it must, and checks for a missing estimate."""

    newton: Newton

    def __init__(self, problem: Problem, family: Family, penalty: Penalty, dispersion: float | None) -> None:
        self.problem, self.family, self.penalty, self.dispersion = problem, family, penalty, dispersion
        self.basis = problem.basis

    def begin(self, near: Mode | None) -> None:
        problem, family = self.problem, self.family
        if near is not None and not near.on_boundary:
            self.basis = near.basis
            loss = near.loss if near.loss.family is family else Loss(near.loss.rows, family)
            gram = None if problem.rows.is_small else near.nearby
            self.newton = Newton.start(loss, self.penalty.whitened(near.basis.whitening), near.coef, gram)
        else:
            if self.penalty.width > problem.rows.shape.rows:
                rank.refuse_too_few_rows(problem, self.penalty.flat_columns())
            self.newton = start_search(problem, family, self.penalty, self.dispersion)
        if self.newton.inner.factor.conditioning() < _ILL_CONDITIONED or (problem.rounding.suspect and near is None):
            self._whiten(check_rank=near is None)

    def _whiten(self, check_rank: bool) -> None:
        problem, family, flat = self.problem, self.family, self.penalty.flat_columns()
        coef = self.basis.unwhitened(self.newton.coef)

        def weights(chunk: Chunk) -> Floats:
            expected = family.terms(chunk.observed, chunk.predictor(coef), Curvature.EXPECTED)[2]
            assert expected is not None
            return np.nan_to_num(chunk.observed.weighted(expected), nan=1.0)

        is_unweighted = family.is_quadratic and problem.rows.observed.weight is None
        triangle = rank.triangular_factor(problem, None if is_unweighted else weights)
        if check_rank and flat[problem.layout.has_intercept :].any():
            rank.refuse_dense_collinearity(
                problem, flat, triangle if is_unweighted else rank.triangular_factor(problem)
            )
        whitening = rank.whitening_of(triangle, self.penalty)
        self.basis, size = problem.basis.whitened(whitening), len(whitening)
        start = np.concatenate([np.linalg.solve(whitening, coef[:size]), coef[size:]])
        self.newton = Newton.start(
            Loss(problem.rows.whitened(whitening), family), self.penalty.whitened(whitening), start
        )
        if check_rank and size < len(coef) and self.newton.inner.factor.conditioning() < 10 * rank.GRAM_ROUNDING:
            rank.refuse_any_collinearity(problem, flat)

    def converge(self) -> bool:
        converged = self.newton.run(self.dispersion, most_steps=15)
        if self.family.is_quadratic:
            return converged
        if not converged:
            self._refuse_separation()
            converged = self.newton.run(self.dispersion, most_steps=200)
        is_ill_conditioned = self.newton.inner.factor.conditioning() < _ILL_CONDITIONED
        if not converged or is_ill_conditioned or self._is_still_moving():
            self._refuse_separation()
        if is_ill_conditioned and math.isfinite(self.newton.local.value):
            self._whiten(check_rank=False)
            converged = self.newton.run(self.dispersion, most_steps=100)
        return converged

    def _is_still_moving(self) -> bool:
        """A mode at infinity leaves next to nothing to gain, yet each step moves some row's eta as far as the last."""
        step = self.newton.step
        if not np.count_nonzero(abs(step / self.newton.coef) > 1e-3):
            return False
        return max(self.newton.loss.rows.each(lambda chunk: float(np.abs(chunk.x.times(step)).max()))) > 5e-3

    def _refuse_separation(self) -> None:
        from priorfit.solver.separation import refuse_separation

        if math.isfinite(self.newton.local.value):
            coef = self.basis.unwhitened(self.newton.coef)
            refuse_separation(self.problem, self.family, self.penalty.flat_columns(), coef)

    def mode(self) -> Mode:
        newton = self.newton
        coef, deviance = newton.finish()
        factor = newton.inner.factor if self.family.is_quadratic else None
        return Mode(newton.loss, newton.penalty, self.basis, coef, deviance, newton.gram, factor)


def _mode_on_boundary(failed: _Search) -> Mode | None:
    """Find a mode at which some mean is 0, or some probability 1, as links such as the identity allow.

    Nudging the responses that lie on that boundary off it puts a barrier there, which is then taken away by degrees.
    """
    problem, family, near = failed.problem, failed.family, None
    at_zero, at_one = not family.link.toward_zero, family.is_binary and not family.link.toward_one
    if not (at_zero or at_one):
        return None
    size = average(problem.rows, family).response
    for nudge in np.logspace(-1, -10, 10):
        low, high = at_zero * nudge * size, 1 - nudge if at_one else np.inf
        rows = problem.rows.with_response(lambda y, low=low, high=high: np.clip(y, low, high))  # type: ignore[misc]
        search = _Search(replace(problem, rows=rows), family, failed.penalty, 1.0)
        if near is None:
            search.begin(None)
        else:
            search.newton = Newton.start(Loss(rows, family), failed.penalty, near)
        if not search.newton.run(1.0, most_steps=100, tolerance=1e-3 * nudge):
            return None
        near = search.basis.unwhitened(search.newton.coef)
    assert near is not None
    loss = Loss(problem.rows, family)
    local = loss.at(near, Curvature.EXPECTED)
    assert local.gram is not None
    return Mode(loss, failed.penalty, problem.basis, near, 2 * local.value, local.gram, None, on_boundary=True)
