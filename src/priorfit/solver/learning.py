"""Learning the priors' scales from the data, together with the dispersion or theta."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorfit.arrays import Floats
from priorfit.errors import ConvergenceError, InputError, listing
from priorfit.likelihood.registry import Likelihood
from priorfit.objective.assignment import Group
from priorfit.objective.scales import LearnedScale, groups_in_force, scales_to_learn
from priorfit.objective.units import Units
from priorfit.priors import Flat, Gamma
from priorfit.solver.ascent import ascend
from priorfit.solver.dispersion import FLOOR, Dispersed, null_dispersion
from priorfit.solver.evidence import Evidence, Position
from priorfit.solver.mode import remaining_gain
from priorfit.solver.problem import Problem

_WIDER = 1e3
_LEAST_INFORMATION = 2.0  # below which the data leave a scale uncertain by more than a factor of two


class Adapted(NamedTuple):
    fit: Dispersed
    groups: Sequence[Group]  # with every scale a number
    scales: Sequence[LearnedScale] = ()
    notes: Sequence[str] = ()


def learn(problem: Problem, likelihood: Likelihood, groups: Sequence[Group], n: float, units: Units) -> Adapted:
    """Fit under priors of which some ask for a learned scale."""
    scales = scales_to_learn(groups, problem.layout, problem.basis, units)
    if not all(scale.group.is_learned_by_evidence for scale in scales):
        raise InputError('Only a Normal prior\'s scale can be learned so far, and only by="evidence".')
    return _by_evidence(Evidence(problem, likelihood, groups, scales, n), groups)


def _by_evidence(evidence: Evidence, groups: Sequence[Group]) -> Adapted:
    problem, family, notes = evidence.problem, evidence.likelihood.family, []
    start, floor = [math.log(scale.scale) for scale in evidence.scales], -math.inf
    if evidence.has_dispersion:
        start.append(math.log(null_dispersion(problem, family, evidence.n)) / 2)
        floor = start[-1] + math.log(FLOOR) / 2
    top = _climb(evidence, np.array(start + [-0.5] * evidence.has_theta), floor)
    scales = evidence.scales
    if (far := _start_beyond(evidence, top)) is not None:
        wider = [_widened(s) if moved > at else s for s, moved, at in zip(scales, far, top.point, strict=False)]
        second = Evidence(problem, evidence.likelihood, groups, wider, evidence.n, top.mode)
        try:
            other = _climb(second, far, floor)
        except ConvergenceError:
            other = top
        if _height(second, other) > _height(evidence, top) + 1e-3:
            if any(new is not old for new, old in zip(wider, scales, strict=True)):
                notes.append(
                    f"The hyperprior was widened {_WIDER:,.0f} times, as it overruled clear data. "
                    "Nearly collinear columns are the usual cause."
                )
            top, scales = other, wider
    scales = [
        replace(s, scale=math.exp(at), edf=float(e)) for s, at, e in zip(scales, top.point, top.edf, strict=False)
    ]
    fit = Dispersed(top.mode, top.dispersion, evidence.has_dispersion and top.point[-1] <= floor)
    return Adapted(fit, groups_in_force(groups, scales), scales, notes + _notes(scales, top))


def _climb(evidence: Evidence, start: Floats, floor: float) -> Position:
    """Find the nearest top. `floor` is the least log noise."""
    lower, upper = np.full(len(start), floor), start + 20
    for k, scale in enumerate(evidence.scales):
        lower[k], upper[k] = _bounds(scale)
        if evidence.likelihood.family.is_binary and isinstance(scale.hyperprior, Flat):  # separated rows have no top
            upper[k] = max(min(upper[k], math.log(scale.scale) + 14), lower[k])
    tolerance = 1e-12 if evidence.is_cheap else 1e-3
    top = ascend(evidence.at, start, lower, upper, tolerance)
    if len(start) == len(evidence.scales) or not top.spent[-1] or top.point[-1] <= floor or top.gradient[-1] > 0:
        return top
    mode, dispersion = evidence.fit(point := np.append(top.point[:-1], floor))
    return top._replace(point=point, mode=mode, dispersion=dispersion)


def _bounds(scale: LearnedScale) -> tuple[float, float]:
    """Return the range of a log scale: its hyperprior's, and never so wide that it overflows."""
    prior, typical = scale.hyperprior, math.log(scale.scale)
    low, high = prior.lower, prior.upper
    if scale.request.hyperprior is not None and not isinstance(prior, Flat):
        least, most = prior.untruncated().support()
        low, high = max(low, least * (1 + 1e-9)), min(high, most * (1 - 1e-9))
    top = math.log(high) if high < math.inf else max(typical, np.log(max(low, 0))) + 40
    return math.log(low) + 1e-12 if low > 0 else min(typical, top) - 40, top - 1e-12


def _start_beyond(evidence: Evidence, top: Position) -> Floats | None:
    """Return a start on the far side of a second top, if there may be one.

    Signal in a direction where the columns barely vary looks like noise until the prior is wide enough to let it in.
    A score test finds it. Columns in mixed units hide such tops too well for the test.
    """
    problem, scales, far = evidence.problem, evidence.scales, top.point.copy()
    batches = problem.layout.batches
    widen = [k for k, scale in enumerate(scales) if scale.label not in batches or batches[scale.label].kind == "smooth"]
    held = sum(len(scales[k].columns) - top.edf[k] for k in widen)
    if held < 0.5 or top.mode.on_boundary or (left := evidence.n - sum(top.edf) - held - 1) < 1:
        return None
    far[widen] = np.maximum(far[widen], [math.log(scales[k].scale) for k in widen]) + math.log(_WIDER)
    if evidence.is_cheap and not all(scales[k].request.standardize for k in widen):
        return far
    score = remaining_gain(problem, top.mode, evidence.penalty(far).times(top.dispersion)) / top.dispersion
    if evidence.has_dispersion:
        score /= max(1 + (held - score) / left, 1e-12)
    return far if score > 3 + held + 4 * math.sqrt(2 * held * (1 + held / left)) else None


def _widened(scale: LearnedScale) -> LearnedScale:
    if scale.request.hyperprior is not None:
        return scale
    assert isinstance(scale.hyperprior, Gamma)
    return replace(scale, hyperprior=Gamma(1, scale.hyperprior.rate / _WIDER))


def _height(evidence: Evidence, position: Position) -> float:
    return evidence.value(position.point, position.mode, position.dispersion)


def _notes(scales: Sequence[LearnedScale], top: Position) -> list[str]:
    notes = []
    zero = [scale.label for scale, is_spent in zip(scales, top.spent, strict=False) if is_spent]
    if zero:
        notes.append(
            f"The learned scale of {listing(zero)} is as good as zero, on the boundary: the data show no effect there. "
            "The default hyperprior keeps a scale off zero."
        )
    flat = [scale.label for scale in scales if isinstance(scale.hyperprior, Flat) and scale.edf > 0.5]
    if flat and top.mode.loss.family.is_binary and top.mode.deviance < 1:
        notes.append(
            f"The rows are separated, so with a flat hyperprior the scale of {listing(flat)} runs away and the "
            "predictions are overconfident. The default hyperprior prevents that."
        )
    pairs = zip(scales, top.information, strict=True)
    if vague := [s.label for s, information in pairs if information < _LEAST_INFORMATION and s.label not in zero]:
        notes.append(
            f"The data barely determine the scale of {listing(vague)}: there are too few coefficients, or too little "
            "signal in them, to pin it within a factor of two."
        )
    return notes
