"""What a fit hands to `pf.compare`."""

from dataclasses import dataclass

import numpy as np

from priorfit.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each row's leave-one-out log-likelihood, and the `outcomes` that tell which rows those were."""

    scores: Floats
    weights: Floats
    outcomes: Array
    is_discrete: bool
    log_evidence: float

    @property
    def total(self) -> float:
        return float(np.fmax(self.weights @ self.scores, -np.inf))

    def has_rows_of(self, other: "HeldOut") -> bool:
        return np.array_equal(self.weights, other.weights) and np.array_equal(self.outcomes, other.outcomes)
