"""Training and leave-one-out risk as the prior is made stronger and weaker."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from priorfit.arrays import Floats
from priorfit.checking.loo import Trial
from priorfit.errors import ConvergenceError, NoEstimateError
from priorfit.objective.penalty import Penalty

OWN, ADDED = "own", "added"
_MOST_DECADES = 16
_STRIDE = 10**0.5


class Point(NamedTuple):
    prior: str  # OWN multiplies the log of the fit's prior; ADDED that of a weak prior on the columns that have none
    strength: float
    edf: float
    train_risk: float
    loo_risk: float


class Tried(NamedTuple):
    point: Point
    trial: Trial
    deviance: Floats  # each row's, by a Newton step


class Sweep:
    def __init__(self, base: Trial) -> None:
        self._base = base
        self._penalties: dict[str, Callable[[float], Penalty]] = {}
        if not base.penalty.is_flat:
            self._penalties[OWN] = base.penalty.times
        if base.unpenalised.any():
            self._penalties[ADDED] = base.plus_weak_prior

    def curve(self) -> list[Point]:
        """Return points from no shrinkage to all of it."""
        points = []
        for prior in self._penalties:
            walks = (self._walk(prior, 1.0, _STRIDE), self._walk(prior, 1 / _STRIDE, 1 / _STRIDE))
            points += sorted(tried.point for walk in walks for tried in walk)
        return points

    def stronger(self, bar: float) -> Iterator[Tried]:
        """Yield the stronger priors whose risk is below the bar."""
        # A stronger prior fits the training rows worse, and no risk lies below the training risk.
        if self._base.train_risk < bar:
            yield from self._search(OWN, _STRIDE, _STRIDE, bar)
            yield from self._search(ADDED, 1.0, _STRIDE, bar)
            yield from self._search(ADDED, 0.1, 0.1, bar)

    def weaker(self, bar: float) -> Iterator[Tried]:
        return self._search(OWN, 1 / _STRIDE, 1 / _STRIDE, bar)

    def _search(self, prior: str, start: float, ratio: float, bar: float) -> Iterator[Tried]:
        lowest = np.inf
        for tried in self._walk(prior, start, ratio, hurry=True) if prior in self._penalties else ():
            point = tried.point
            if point.loo_risk < bar:
                yield tried
            lowest = min(lowest, point.loo_risk)
            if point.train_risk > min(bar, lowest) if ratio > 1 else point.loo_risk > 1.1 * lowest:
                return

    def _walk(self, prior: str, strength: float, ratio: float, hurry: bool = False) -> Iterator[Tried]:
        """Multiply the strength again and again, until the fit has no further to go."""
        near, most = self._base, min(self._base.penalty.width, float(self._base.copies.sum()))
        while abs(np.log10(strength)) < _MOST_DECADES and (tried := self._at(prior, strength, near)):
            yield tried
            edf, change = tried.point.edf, abs(tried.point.edf - near.mode.edf)
            is_still = change < 0.01 + hurry * 0.005 * edf and (near is not self._base or hurry)
            near = tried.trial
            if ratio > 1 and is_still and edf < near.penalty.flat_columns().sum() + 0.5:
                return
            if ratio < 1 and (edf > most - 0.01 or (is_still and edf > 0.9 * most)):
                return
            strength *= ratio**2 if hurry and is_still else ratio

    def _at(self, prior: str, strength: float, near: Trial) -> Tried | None:
        try:
            trial = self._base if (prior, strength) == (OWN, 1) else near.under(self._penalties[prior](strength))
        except (ConvergenceError, NoEstimateError):
            return None
        deviance = np.where(trial.is_alone, self._base.held.deviance, trial.steps.deviance)
        return Tried(Point(prior, strength, trial.mode.edf, trial.train_risk, trial.mean(deviance)), trial, deviance)
