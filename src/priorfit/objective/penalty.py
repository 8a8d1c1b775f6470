"""Minus the log prior, up to a constant, as plain arrays in the solver's coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from priorfit.arrays import Floats, Mask
from priorfit.design.gram import Gram


@dataclass(frozen=True, slots=True)
class Penalty:
    """`(|tightness * (b - centre)|^2 + |joint @ b[:m] - target|^2) / 2`, where `joint` has m columns."""

    width: int
    tightness: Floats | None = None  # one over a Normal prior's scale, or 0
    centre: Floats | float = 0.0
    joint: Floats | None = None
    target: Floats | float = 0.0

    @property
    def is_flat(self) -> bool:
        return self.tightness is None and self.joint is None

    def flat_columns(self) -> Mask:
        flat = np.ones(self.width, dtype=bool) if self.tightness is None else self.tightness == 0
        if self.joint is not None:
            flat[: self.joint.shape[1]] &= ~self.joint.any(axis=0)
        return flat

    def times(self, dispersion: float) -> "Penalty":
        """Put the penalty on the scale of the deviance."""
        if dispersion == 1 or self.is_flat:
            return self
        root = dispersion**0.5
        tightness = None if self.tightness is None else self.tightness * root
        joint = None if self.joint is None else self.joint * root
        return replace(self, tightness=tightness, joint=joint, target=self.target * root)

    def value(self, coef: Floats) -> float:
        value = 0.0
        if self.tightness is not None:
            pull = self.tightness * (coef - self.centre)
            value += float(pull @ pull)
        if self.joint is not None:
            pull = self.joint @ coef[: self.joint.shape[1]] - self.target
            value += pull @ pull
        return 0.5 * float(value)

    def plus_gradient(self, gradient: Floats, coef: Floats) -> Floats:
        if self.tightness is not None:
            gradient = gradient + self.tightness * (self.tightness * (coef - self.centre))
        if self.joint is not None:
            size, gradient = self.joint.shape[1], gradient.copy()
            gradient[:size] += (self.joint @ coef[:size] - self.target) @ self.joint
        return gradient

    def plus_curvature(self, gram: Gram) -> Gram:
        if self.tightness is not None:
            gram = gram.plus_diagonal(self.tightness**2)
        return gram if self.joint is None else gram.plus_leading(self.joint.T @ self.joint)

    def root(self, size: int) -> tuple[Floats, Floats]:
        """Return the penalty as rows of a least-squares problem, and their target, for the leading columns.

        The rows have more than `size` columns if a joint prior reaches further.
        """
        reach = max(size, 0 if self.joint is None else self.joint.shape[1])
        rows, target = np.zeros((0, reach)), np.zeros(0)
        if self.tightness is not None:
            tight = np.flatnonzero(self.tightness[:size])
            rows = np.zeros((len(tight), reach))
            rows[np.arange(len(tight)), tight] = self.tightness[tight]
            target = (self.tightness * self.centre)[tight]
        if self.joint is not None:
            rows = np.vstack([rows, np.pad(self.joint, ((0, 0), (0, reach - self.joint.shape[1])))])
            target = np.concatenate([target, np.broadcast_to(self.target, len(self.joint))])
        return rows, target

    def whitened(self, whitening: Floats | None) -> "Penalty":
        """Return the same penalty for the coefficients of a whitened design."""
        if whitening is None or self.is_flat:
            return self
        size = len(whitening)
        rows, target = self.root(size)
        rows[:, :size] = rows[:, :size] @ whitening
        tightness = None if self.tightness is None else np.where(np.arange(self.width) < size, 0, self.tightness)
        return replace(self, tightness=tightness, joint=rows, target=target)
