"""Profile-likelihood intervals: how far one parameter can go, with the others refitted, before the fit is too poor."""

from dataclasses import replace

import numpy as np

from priorfit.arrays import Floats, Integers
from priorfit.distributions.search.mode import ascend
from priorfit.distributions.search.starts import inside
from priorfit.distributions.uncertainty.surface import Surface
from priorfit.posterior.crossing import crossing

_AT_THE_BOUND = 50.0  # the coordinate that stands in for a mode on a bound
_FARTHEST = 250.0


def profile_end(surface: Surface, row: int, sign: int, z: Floats, refitted: list[int]) -> Floats:
    """Return where the root of twice the fall in the objective reaches `z`, or the bound if it never does.

    `row` counts among the free parameters. `refitted` indexes those whose best value can depend on it.
    """
    region, index = surface.region, surface.region.free[row]
    others = [other for other in refitted if other != index]
    point, root, _ = surface.normal()
    se = np.hypot.reduce(root[:, row], axis=1, initial=0)
    slopes = (root @ (root[:, row] / se[:, None])[:, :, None])[:, :, 0].T / se
    at, top = surface.coordinates(region.origin)[row], region.value(region.origin)
    start = np.nan_to_num(at, posinf=_AT_THE_BOUND, neginf=-_AT_THE_BOUND)
    farthest = np.where(surface.is_open[row], np.inf, _FARTHEST)
    step = sign * np.where(np.isinf(at), np.abs(point[row] - start), z * se)
    is_endless, last = sign * at == np.inf, -z
    searched = np.flatnonzero(~is_endless)

    def gap_at(held: Floats, groups: Integers) -> Floats:
        part, run = surface.select(groups), held - point[row, groups]
        guesses = np.stack([point[:, groups] + slopes[:, groups] * run, point[:, groups]], axis=1)
        guesses[row] = held
        theta, value = _refit(part, guesses, index, others)
        gap = np.sqrt(2 * np.maximum(top[groups] - value, 0)) - z[groups]
        # The next refit starts along the line through the last two, unless this one is far down the side.
        reached, is_near = part.interior(theta), (gap < 2 * z[groups]) & (run != 0)
        slopes[:, groups] = np.where(is_near, (reached - point[:, groups]) / run, 0)
        point[:, groups] = np.where(is_near, reached, point[:, groups])
        # Far along a level ridge, or an unbounded one, rounding error would pass for the end.
        is_level = (np.abs(gap - last[groups]) < -1e-3 * gap * np.abs(run / step[groups]) - 1e-5) & (
            gap > 0.01 - z[groups]
        )
        is_far = np.abs(held - start[groups]) > farthest[groups]
        is_endless[groups], last[groups] = (gap < 0) & (is_level | is_far | (value > top[groups] + 0.5)), gap
        return np.where(is_endless[groups], 0, gap)

    def excess(held: Floats, which: Integers) -> Floats:
        """Walk out to a far logarithm in strides, since a refit that starts too far from its ridge falls short."""
        gaps, going = np.empty(len(held)), np.arange(len(held))
        while len(going):
            groups = searched[which[going]]
            stride = 1.5 + np.abs(point[row, groups] - start[groups]) / 4
            is_short = (sign * (held[going] - point[row, groups]) > stride) & ~surface.is_open[row, groups]
            is_short &= bool(others)
            gap = gap_at(np.where(is_short, point[row, groups] + sign * stride, held[going]), groups)
            gaps[going], going = gap + (is_short & (gap > 0)), going[is_short & (gap < 0)]
        return gaps

    ends = np.full(surface.groups, sign * np.inf)
    ends[searched] = crossing(excess, start[searched], -z[searched], step[searched], 1e-5)
    point[row] = np.where(is_endless, sign * np.inf, ends)
    return np.asarray(surface.parameters(point[:, None])[index, 0])


def _refit(surface: Surface, guesses: Floats, held: int, refitted: list[int]) -> tuple[Floats, Floats]:
    """Maximise over some parameters, from the better of two guesses. Any others but `held` stay at the mode."""
    points = surface.parameters(guesses)
    for index in set(surface.region.free) - {held, *refitted}:
        points[index] = surface.region.origin[index]
    values = surface.region.values(points)
    theta, value = np.where(values[0] >= values[1], points[:, 0], points[:, 1]), values.max(axis=0)
    if not refitted:
        return theta, value
    region = replace(surface.region, free=refitted, origin=theta)
    if not np.isfinite(value).all():
        theta = np.where(np.isfinite(value), theta, inside(region, theta))
    theta = ascend(region, theta).theta
    return theta, surface.region.value(theta)
