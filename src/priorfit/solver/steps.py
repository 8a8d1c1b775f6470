"""The inner step of the Newton loop: from a gradient to a direction."""

from priorfit.arrays import Floats
from priorfit.design.gram import Gram
from priorfit.objective.penalty import Penalty
from priorfit.solver.cholesky import Cholesky


class CholeskyStep:
    """Solves with the last curvature, corrected by the gradients seen since (L-BFGS)."""

    __slots__ = ("_last", "_secants", "factor")

    def __init__(self, gram: Gram, penalty: Penalty) -> None:
        self.factor = Cholesky(penalty.plus_curvature(gram))
        self._last: tuple[Floats, Floats] | None = None
        self._secants: list[tuple[Floats, Floats, float]] = []

    def direction(self, coef: Floats, gradient: Floats) -> tuple[Floats, float]:
        """Return the step, and the Newton decrement: twice the fall that it promises."""
        if self._last is not None:
            move, change = coef - self._last[0], gradient - self._last[1]
            if (bend := float(move @ change)) > 0:
                self._secants.append((move, change, bend))
        self._last = coef, gradient
        step, amounts = -gradient, []
        for move, change, bend in reversed(self._secants):
            amounts.append(move @ step / bend)
            step = step - amounts[-1] * change
        step = self.factor.solve(step)
        for move, change, bend in self._secants:
            step = step + (amounts.pop() - change @ step / bend) * move
        return step, -float(gradient.dot(step))
