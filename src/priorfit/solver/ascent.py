"""The top of a function of a few variables, from its gradient and a rough curvature.

Values are never compared: they may be stochastic estimates, and Pearson's dispersion is the root of no known function.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from priorfit.arrays import Floats, Mask
from priorfit.errors import ConvergenceError

_LONGEST_STEP = 2.5
_SHORTEST_STEP = 1e-8


class Slope(Protocol):
    @property
    def point(self) -> Floats: ...
    @property
    def gradient(self) -> Floats: ...
    @property
    def curvature(self) -> Floats:
        """A positive definite stand-in for minus the Hessian."""

    @property
    def spent(self) -> Mask:
        """The variables that are so low that going lower changes nothing."""


S = TypeVar("S", bound=Slope)


def ascend(evaluate: Callable[[Floats], S], start: Floats, lower: Floats, upper: Floats, tolerance: float) -> S:
    """Climb within the bounds, until the squared distance left, in standard errors, is below `tolerance`."""
    here, reach = evaluate(np.clip(start, lower, upper)), _LONGEST_STEP
    secants: list[tuple[Floats, Floats]] = []
    for _ in range(300):
        point, gradient = here.point, here.gradient
        free = np.where(gradient > 0, point < upper, (point > lower) & ~here.spent)
        step = _newton_step(_corrected(here.curvature, secants), gradient, free, lower - point, upper - point)
        longest = np.abs(step).max()
        if min(longest, reach) < _SHORTEST_STEP or (gradient @ step < tolerance and longest < 0.1):
            return here
        if not np.isfinite(longest):
            break
        clipped = np.clip(step, -reach, reach)  # so that one variable's run to its limit does not hold up the rest
        step = (
            clipped
            if gradient @ clipped > 0.5 * reach / longest * (gradient @ step)
            else step * min(reach / longest, 1)
        )
        there = evaluate(np.clip(point + step, lower, upper))
        length, before, after = np.abs(step).max(), gradient @ step, there.gradient @ step
        secants = [*secants[-len(point) :], (step, gradient - there.gradient)] if length < 0.7 else []
        if after > -0.8 * before:
            here, reach = there, min(2 * reach if after > 0 else reach, _LONGEST_STEP)
        else:
            reach = length * (max(before / (before - after), 0.3) if after < 0 else 0.3)
    raise ConvergenceError("The learned scales did not settle. Give the prior's scale as a number.")


def _newton_step(curvature: Floats, gradient: Floats, free: Mask, least: Floats, most: Floats) -> Floats:
    """Solve for the free variables, without those that the others would push through a bound."""
    step = np.zeros(len(free))
    if free.any():
        step[free] = np.linalg.solve(curvature[free][:, free], gradient[free])
    blocked = ((step < 0) & (least == 0)) | ((step > 0) & (most == 0))
    return _newton_step(curvature, gradient, free & ~blocked, least, most) if blocked.any() else step


def _corrected(curvature: Floats, secants: list[tuple[Floats, Floats]]) -> Floats:
    """Make the curvature agree with the last few short steps (BFGS)."""
    for move, change in secants:
        expected = curvature @ move
        if (bend := move @ change) > 0.01 * (move @ expected):
            curvature = curvature + np.outer(change, change / bend) - np.outer(expected, expected / (move @ expected))
    return curvature
