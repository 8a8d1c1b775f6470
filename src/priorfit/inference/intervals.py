"""Intervals for the reported coefficients."""

from typing import NamedTuple

from scipy import special

from priorfit.arrays import Floats
from priorfit.errors import InputError, unknown_name
from priorfit.model.model import Model


class Interval(NamedTuple):
    lower: Floats
    upper: Floats
    method: str  # in words, for the summary


def intervals(model: Model, se: Floats, level: float, method: str) -> Interval:
    if method not in ("auto", "wald"):
        raise unknown_name("interval method", method, ["auto", "wald"])
    if not isinstance(level, float) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    tail = (1 + level) / 2
    if method == "auto" and model.family.is_quadratic and model.mode.penalty.is_flat and not model.known:
        reach, words = special.stdtrit(model.n - model.edf, tail) * se, "exact (Student's t)"
    else:
        reach, words = special.ndtri(tail) * se, "Wald's (from the curvature at the mode)"
    return Interval(model.coefficients - reach, model.coefficients + reach, words)
