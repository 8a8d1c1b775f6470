"""Any univariate distribution of `scipy.stats`, known only through its density and its tails."""

import math
import warnings
from collections.abc import Mapping
from copy import copy
from itertools import product
from typing import Any

import numpy as np

from priorfit.arrays import Floats
from priorfit.distributions.families.bounded import reach_of
from priorfit.distributions.families.normal import moments_of
from priorfit.distributions.family import POSITIVE, REAL, Family, Range, Solution, Support, scipy_stats
from priorfit.distributions.pergroup import PerGroup
from priorfit.distributions.sample import Sample
from priorfit.errors import InputError, look_up

_MOST_TRIALS = 64


def scipy_distribution(name: str) -> Any:
    """Return the univariate distribution of this name in `scipy.stats`."""
    stats = scipy_stats()
    table = {
        key: value for key, value in vars(stats).items() if isinstance(value, stats.rv_continuous | stats.rv_discrete)
    }
    return look_up("SciPy distribution", name, table)


def _trial_values(allowed: Range) -> list[float]:
    lower, upper, _ = allowed
    if upper - lower < math.inf:
        return [lower + (upper - lower) * share for share in (0.5, 0.2, 0.8, 0.02)]
    if lower > -math.inf or upper < math.inf:
        return [lower + step if lower > -math.inf else upper - step for step in (1.5, 4.0, 0.6, 20.0)]
    return [0.1, -0.2, 1.5, -1.5]


class Wrapped(Family):
    """Parameters take SciPy's names: the shapes, then `loc` and, for a continuous distribution, `scale`.

    Where the support has an end, `loc` is 0 unless it is given a value or a prior: left free, it runs to the smallest
    value, where the likelihood is often unbounded. Where it has two, `scale` is 1 likewise, if there is a shape to fit.
    """

    is_smooth = False

    def __init__(self, generator: Any) -> None:
        stats = scipy_stats()
        if isinstance(getattr(generator, "dist", None), stats.rv_continuous | stats.rv_discrete):
            raise InputError(
                f"Pass scipy.stats.{generator.dist.name} without calling it, and fix parameters by known=."
            )
        if not isinstance(generator, stats.rv_continuous | stats.rv_discrete):
            raise InputError(
                "The first argument must be a distribution's name, such as 'normal', or a univariate distribution of "
                f"scipy.stats, not {type(generator).__name__}."
            )
        self.generator, self.name = generator, f"scipy.stats.{generator.name}"
        discrete = isinstance(generator, stats.rv_discrete)
        self.has_quick_quantiles = type(generator)._ppf is not stats.rv_continuous._ppf
        shapes = dict.fromkeys((generator.shapes or "").replace(",", " ").split(), REAL)
        described = generator._shape_info() if hasattr(generator, "_shape_info") else []
        for shape in described:
            ends = [(end, closed) for end, closed in zip(shape.endpoints, shape.inclusive, strict=True)]
            edges = tuple(float(end) for end, closed in ends if closed and math.isfinite(end))
            shapes[shape.name] = Range(float(ends[0][0]), float(ends[1][0]), edges)
        # SciPy calls the n of a negative binomial whole, though it takes any.
        self.whole = [shape.name for shape in described if shape.integrality and generator.name != "nbinom"]
        self.whole += ["loc"] * discrete
        self.parameters = shapes | {"loc": REAL} | ({} if discrete else {"scale": POSITIVE})
        self.support = Support("a whole number" if discrete else "a finite number", discrete=discrete)
        self.scale = self.spread = None if discrete else "scale"
        self.shape_count = len(shapes)
        self._trials = list(product(*map(_trial_values, shapes.values())))[:_MOST_TRIALS]
        ends_tried = np.array([generator.support(*trial) for trial in self._trials], dtype=float)
        valid = ends_tried[~np.isnan(ends_tried).any(axis=1)]
        # NaN stands for an end that moves with the shapes.
        self._ends = [side[0] if len(side) and (side == side[0]).all() else math.nan for side in valid.T]
        self.known: Mapping[str, float] = {}

    def default_known(self) -> dict[str, float]:
        if self.generator.name == "vonmises":  # periodic, so a density only at this scale
            return {"scale": 1.0}
        ends = sum(map(math.isfinite, self._ends))
        if self.support.discrete or ends == 1 or (ends == 2 and not self.shape_count):
            return {"loc": 0.0}
        return {"loc": 0.0, "scale": 1.0} if ends else {}

    def given(self, known: Mapping[str, float]) -> Family:
        if free := [name for name in self.whole if name not in known]:
            raise InputError(f"{free[0]} of {self.name} is a whole number, which cannot be fitted. Give it in known=.")
        settled = copy(self)
        settled.known = known
        scale = 1.0 if self.support.discrete else known.get("scale", math.nan)
        ends = np.array([known.get("loc", math.nan) + (end and end * scale) for end in self._ends])
        if "loc" in known and self._ends[0] > 0 and math.isnan(scale):
            ends[0] = known["loc"]
        lower, upper = np.where(np.isnan(ends), [-math.inf, math.inf], ends)
        # A density on the very end of its support is 0 or unbounded for some shapes.
        closed = self.support.discrete or not self.shape_count
        if lower > -math.inf or upper < math.inf:
            description = f"{self.support.description} {'from' if closed else 'strictly between'} {lower:g} "
            description += f"{'to' if closed else 'and'} {upper:g}"
            hint = "To move the support, give loc a value in known= or a prior."
            settled.support = Support(description, lower, upper, closed, self.support.discrete, hint)
        return settled

    def limits(self, sample: Sample, known: Mapping[str, float]) -> dict[str, tuple[PerGroup, PerGroup]]:
        (least, greatest), (lower, upper) = reach_of(sample), self._ends
        if "loc" not in known:
            return {"loc": (greatest if upper == 0 else -math.inf, least if lower == 0 else math.inf)}
        if self.support.discrete or "scale" in known:
            return {}
        least, greatest = least - known["loc"], greatest - known["loc"]
        widest = np.maximum(greatest / upper if upper > 0 else 0, least / lower if lower < 0 else 0)
        return {"scale": (widest, least / lower if lower > 0 else math.inf)}

    def unit(self, name: str, theta: Floats) -> PerGroup:
        return theta[-1] if name == "loc" and self.scale else np.ones_like(theta[0])

    def summarise(self, sample: Sample) -> Sample:
        return sample.merged() if self.support.discrete else sample.copy()

    def estimate(self, statistics: Sample) -> Solution:
        """Try a few shapes, each with the location and scale that match the data's, and start from the likeliest."""
        trials = np.array(self._trials).reshape(len(self._trials), -1).T[:, :, None]
        shapes = [self.known.get(name, trial) + 0 * trial for name, trial in zip(self.parameters, trials, strict=False)]
        placed = [self.known["loc"]] if self.support.discrete else self._placed(statistics, shapes)
        theta = np.array(np.broadcast_arrays(*shapes, *placed, np.empty((len(self._trials), statistics.groups)))[:-1])
        best = np.nan_to_num(self.loglik(statistics, *theta), nan=-np.inf, posinf=-np.inf).argmax(axis=0)
        return list(theta[:, best, np.arange(statistics.groups)]), False

    def _placed(self, sample: Sample, shapes: list[Floats]) -> tuple[Any, Any]:
        median, (least, greatest) = sample.median(), sample.extremes
        typical = sample.with_values(np.abs(sample.y - sample.each_row(median))).median()
        first, low, middle, high, last = (self.generator.ppf(q, *shapes) for q in (0, 0.25, 0.5, 0.75, 1))
        scale = 2 * np.where(typical > 0, typical, moments_of(sample).sd) / (high - low)
        if "loc" in self.known:
            matched = (median - self.known["loc"]) / middle
            median, middle, scale = self.known["loc"], 0, np.where((matched > 0) & (low * high > 0), matched, scale)
            scale = np.where(first > 0, np.minimum(scale, 0.9 * (least - median) / first), scale)
        # Widen until the support holds every value.
        needed = np.fmax(
            np.where(first < middle, (median - least) / (middle - first), 0), (greatest - median) / (last - middle)
        )
        scale = self.known.get("scale", np.fmax(scale, 1.1 * needed))
        return median - middle * scale, scale

    def loglik(self, statistics: Sample, /, *theta: Floats) -> Floats:
        density = self.generator.logpmf if self.support.discrete else self.generator.logpdf
        with warnings.catch_warnings(action="ignore"):  # a search visits parameters that SciPy complains about
            return statistics.sum_at(lambda rows, *values: density(rows.y, *values), *theta)

    def log_tail(self, y: Floats, size: Any, above: bool, /, *theta: Floats) -> Floats:
        return np.asarray((self.generator.logsf if above else self.generator.logcdf)(y, *theta))

    def as_scipy(self, size: Any, /, *theta: Any) -> tuple[Any, tuple[Any, ...]]:
        return self.generator, theta
