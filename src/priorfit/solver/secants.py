"""Corrections to a curvature that is out of date, from the gradients seen since (L-BFGS)."""

from collections.abc import Callable

from priorfit.arrays import Floats

_MOST = 30


class Secants:
    __slots__ = ("_last", "_pairs")

    def __init__(self) -> None:
        self._last: tuple[Floats, Floats] | None = None
        self._pairs: list[tuple[Floats, Floats, float]] = []

    @property
    def has_learned(self) -> bool:
        return bool(self._pairs)

    def step(self, coef: Floats, gradient: Floats, solve: Callable[[Floats], Floats]) -> Floats:
        """Learn from this gradient, and return the step that it asks for."""
        if self._last is not None:
            move, change = coef - self._last[0], gradient - self._last[1]
            if (bend := float(move @ change)) > 0:
                self._pairs = [*self._pairs[1 - _MOST :], (move, change, bend)]
        self._last = coef, gradient
        step, amounts = -gradient, []
        for move, change, bend in reversed(self._pairs):
            amounts.append(move @ step / bend)
            step = step - amounts[-1] * change
        step = solve(step)
        for move, change, bend in self._pairs:
            step = step + (amounts.pop() - change @ step / bend) * move
        return step
