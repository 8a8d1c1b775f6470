"""The learned prior, and the groups' posteriors with its uncertainty integrated out."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats, Integers
from priorfit.data.threads import map_items, slices
from priorfit.distributions.pooling.populations import Population
from priorfit.distributions.uncertainty.quadrature import Grid, Rule, even_uniforms
from priorfit.errors import ConvergenceError
from priorfit.posterior.crossing import crossing

_MEAN_SPREAD = 2.5  # of the exponential hyperprior
_MANY_GROUPS = 2000
_MOST_MIXED = 1000  # distinct groups


class Pool:
    """`mode` is the most probable point of the population, and `name` the parameter that differs between groups."""

    def __init__(self, population: Population, name: str) -> None:
        from scipy.optimize import minimize

        self.population, self.name = population, name
        self.mode = max((np.array([log, *population.start]) for log in range(-8, 3)), key=self._log_density)
        count = len(self.mode)
        for tolerance in (0.3, 1e-3):  # the second search has the right units
            start, errors = self.mode, self._rough_errors()
            simplex = np.eye(count + 1, count, -1) * 10 * tolerance**0.5
            found = minimize(
                lambda step, start=start, errors=errors: -self._log_density(start + errors * step),
                simplex[0],
                method="Nelder-Mead",
                options={"initial_simplex": simplex, "xatol": tolerance, "fatol": np.inf, "maxfev": 2000},
            )
            self.mode = start + errors * found.x
        if not (found.success and np.isfinite(found.fun)):
            raise ConvergenceError("Could not learn the prior: the search for its mode did not converge.")

    def _log_density(self, point: Floats) -> float:
        return float(np.fmax(self.population.log_density(point) + point[0] - np.exp(point[0]) / _MEAN_SPREAD, -np.inf))

    @property
    def shrinkage(self) -> Floats:
        """The share of the way from each group's own estimate to the prior's mean that its posterior mean has gone."""
        return np.asarray(1 / (1 + self.population.data[1] / self.population.worth(self.mode)))

    def _rough_errors(self) -> Floats:
        trust, sizes = 1 - self.shrinkage, self.population.data[1]
        errors = [(1 + 2 * np.square(trust).sum()) ** -0.5, min(np.exp(self.mode[0]) / np.sqrt(trust.sum()), 2)]
        return np.array([*errors, (2 * max(sizes.sum() - len(sizes), 1)) ** -0.5][: len(self.mode)])

    @cached_property
    def _grid(self) -> Grid:
        def density(points: Floats) -> Floats:
            return np.array([[self._log_density(point)] for point in points[:, :, 0].T])

        if self.population.data.shape[1] > _MANY_GROUPS:
            rule = Rule(13, 7, 2, 6)
        else:
            rule = Rule(25, 17, 3.3, 8) if len(self.mode) == 2 else Rule(19, 11, 2.7, 8)
        return Grid.lay(density, self.mode[:, None], np.diag(self._rough_errors())[None], rule)

    def _points(self, count: int) -> Floats:
        return self._grid.transport(even_uniforms(len(self.mode), count))

    def spread_interval(self, tail: float) -> Floats:
        """Return the interval of the spread between the groups, as multiples of its most probable value."""
        return np.asarray(np.exp(self._grid.transport(np.array([[[tail], [1 - tail]]]))[0, :, 0] - self.mode[0]))

    def intervals(self, tail: float) -> tuple[Floats, Floats, list[str]]:
        """Return the ends, of shape (2, 1, groups), the posterior means and the method."""
        import pandas as pd

        places, distinct = pd.factorize(self.population.data[0] + 1j * self.population.data[1])
        data, is_few = np.array([distinct.real, distinct.imag]), len(distinct) <= _MOST_MIXED
        points = self._points(377 if is_few else 55)
        blocks = [data[:, block] for block in slices(len(distinct), 128 if is_few else 1024)]
        parts = np.hstack(map_items(lambda block: self._ends_and_mean(points, block, tail, is_few), blocks))[:, places]
        method = "from the posterior, with the uncertainty of the learned prior integrated out"
        return parts[:2, None], parts[2:], [method if is_few else f"{method} (by its mean and variance)"]

    @np.errstate(all="ignore")
    def _ends_and_mean(self, points: Floats, data: Floats, tail: float, is_exact: bool) -> Floats:
        population = self.population
        first, second = np.broadcast_arrays(*population.posterior(points, data))
        means, variances = population.moments(first, second)
        mean, variance = means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
        ends = [population.quantile(*population.matched(mean, variance), q) for q in (tail, 1 - tail)]
        for side, q in enumerate((tail, 1 - tail) if is_exact else ()):

            def gap(value: Floats, which: Any, q: float = q) -> Floats:
                reached = population.cdf(first[:, which], second[:, which], value).mean(axis=0)
                return np.asarray(special.ndtri(reached) - special.ndtri(q))

            ends[side] = _root(gap, ends[side], np.sqrt(variance))
        return np.array([*ends, mean])

    def draws(self, uniforms: Floats) -> dict[str, Floats]:
        """Draw a prior from the first group's leading uniforms, and under it each group from its last."""
        points = self._grid.transport(uniforms[:-1, :, :1])
        arguments = self.population.posterior(points, self.population.data)
        return {self.name: self.population.quantile(*arguments, uniforms[-1]), **self.population.others(points)}


def _root(gap: Any, start: Floats, sd: Floats) -> Floats:
    """Find where a rising Normal score is zero, from a start near there."""
    at_start = gap(start, slice(None))
    sign = np.where(at_start < 0, 1.0, -1.0)

    def excess(value: Floats, which: Integers) -> Floats:
        return np.asarray(sign[which] * gap(value, which))

    return crossing(excess, start, -np.abs(at_start), sign * sd * np.clip(np.abs(at_start), 1e-6, 1), 2e-3)
