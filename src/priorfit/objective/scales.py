"""A learned scale: the columns that share it, their units, and what is believed of it before the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from priorfit.arrays import Floats, Integers
from priorfit.design.layout import Basis, Layout
from priorfit.objective.assignment import Group
from priorfit.objective.units import WEAK_SCALE, Units
from priorfit.priors import Flat, Gamma, Learn, Univariate
from priorfit.priors.learn import LEARN


@dataclass(frozen=True, eq=False)
class LearnedScale:
    """The prior of working column `columns[j]` has the scale `scale * units[j]`."""

    label: str
    group: Group  # as it was stated
    columns: Integers
    units: Floats
    hyperprior: Univariate
    scale: float
    edf: float = math.nan

    @property
    def request(self) -> Learn:
        assert self.group.request is not None
        return self.group.request

    def log_hyperprior(self, log_scale: ArrayLike) -> Floats:
        """Return the log density of the log of the scale. Under `Flat()` it is constant, and so improper."""
        density = self.hyperprior.logpdf(np.exp(log_scale))
        return density if isinstance(self.hyperprior, Flat) else np.asarray(density + log_scale)

    def in_force(self) -> Group:
        units = self.units if np.ptp(self.units) else self.units[0]
        return replace(self.group, prior=replace(self.group.prior, scale=self.scale * units), adapted=LEARN)  # type: ignore[type-var]


def scales_to_learn(groups: Sequence[Group], layout: Layout, basis: Basis, units: Units) -> list[LearnedScale]:
    """Return a scale for each group that asks for one, at which its columns vary as the response does."""
    working = basis.in_reported_order(np.arange(basis.width))
    deviations = np.where(units.constant, 0, units.moments.deviation)
    standard = 1 / units.columns
    sizes = deviations * standard  # how far each column spreads the predictor, under a scale of 1
    for term, batch in layout.batches.items():
        if batch.kind != "smooth":
            standard[working[layout.terms[term]]] = 1
        for columns in (working[positions] for positions in batch.measured):
            standard[columns] = 1 / (np.hypot.reduce(np.hypot(units.moments.mean, deviations)[columns]) or 1.0)
        sizes[working[layout.terms[term]]] = math.sqrt(max(len(batch.measured), 1) / len(layout.terms[term]))

    scales = []
    for group in groups:
        if (request := group.request) is None:
            continue
        columns = working[group.positions]
        if request.standardize:
            own, size = standard[columns], max(float(np.hypot.reduce(sizes[columns])) / layout.repeats**0.5, 1.0)
        else:
            own, size = np.ones(len(columns)), float(np.hypot.reduce(deviations[columns])) / layout.repeats**0.5 or 1.0
        natural = units.response / size
        hyperprior = request.hyperprior or Gamma(1, 1 / (WEAK_SCALE * natural))
        label = group.label if group.label != "*" else "numeric columns" if request.standardize else "columns"
        scales.append(LearnedScale(label, group, columns, own, hyperprior, natural))
    return scales


def groups_in_force(groups: Sequence[Group], scales: Sequence[LearnedScale]) -> list[Group]:
    """Put each learned scale into its group, keeping the order."""
    learned = {id(scale.group): scale for scale in scales}
    return [learned[id(group)].in_force() if id(group) in learned else group for group in groups]
