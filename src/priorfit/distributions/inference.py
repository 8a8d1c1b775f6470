"""Standard errors, intervals and measures of fit. Arrays have a row for each free parameter, then the groups."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats, Mask
from priorfit.distributions.conjugate import Proportions
from priorfit.distributions.estimate import Estimate, quietly
from priorfit.distributions.families.categorical import Tally
from priorfit.distributions.pointwise import row_slopes
from priorfit.distributions.search.region import Chart, Region, Status
from priorfit.distributions.search.stencil import covariance_root
from priorfit.errors import InputError, unknown_name
from priorfit.priors import Flat, Univariate

_METHODS = ("auto", "wald")


class Inference:
    """Each part is computed when it is first needed."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.model = estimate.model
        self.theta = estimate.theta[self.model.free]
        statistics = estimate.likelihood.statistics
        self._shares = Proportions.of(self.model, statistics) if isinstance(statistics, Tally) else None

    @cached_property
    def _is_curved(self) -> Mask:
        return np.asarray(~self.estimate.on_edge[self.model.free] & (self.estimate.mode.status == Status.FOUND))

    @cached_property
    @quietly
    def root(self) -> Floats:
        """`R` of shape (groups, free, free) with `cov = R R'`. A parameter on a boundary has a row of zeros."""
        count = len(self.theta)
        if self._shares is not None:
            spread = np.sqrt(self.theta / self._shares.rest).T
            projection = np.eye(count) - spread[:, :, None] * spread[:, None]
            return np.asarray((self._shares.rest * spread.T / np.sqrt(self._shares.mass)).T[:, :, None] * projection)
        root = np.zeros((self.estimate.groups, count, count))
        information = self._information()
        patterns = 2 ** np.arange(count) @ self._is_curved
        for pattern in np.unique(patterns[patterns > 0]):
            groups = np.flatnonzero(patterns == pattern)
            inner = np.flatnonzero(self._is_curved[:, groups[0]])
            free = [self.model.free[row] for row in inner]
            part = None if information is None else _inverse_root(information[groups][:, free][:, :, free])
            # In extreme units the formulas overflow, and differences do not.
            if part is None or (np.isnan(part).any() and not self.model.family.kinked):
                region = Region(self.model, self.estimate.likelihood, free, *self._smooth_box(), self.estimate.theta)
                part = covariance_root(region.select(groups), self.estimate.theta[:, groups])
            root[np.ix_(groups, inner, inner)] = part
        return root

    def _smooth_box(self) -> tuple[Floats, Floats]:
        """Return the bounds between which the objective is smooth around the mode."""
        (lower, upper), theta = self.estimate.box, self.estimate.theta
        corners = self.model.corners
        return np.fmax(lower, np.where(corners < theta, corners, lower)), np.fmin(
            upper, np.where(corners > theta, corners, upper)
        )

    def _information(self) -> Floats | None:
        family, likelihood, theta = self.model.family, self.estimate.likelihood, self.estimate.theta
        information: Floats | None = None
        if not likelihood.windows:
            exact = family.information(likelihood.statistics, *theta)
            information = None if exact is None else np.moveaxis(np.array(exact), -1, 0)
        elif (
            family.kinked and family.kinked in self.model.free_names
        ):  # the scores' variance stands in for curvature at corners
            rows, unit = self.estimate.rows(), family.unit(family.kinked, theta)
            slopes = row_slopes(
                family, rows, rows.each_row(theta)[:, None], np.eye(len(theta))[:, :, None] * rows.each_row(unit)
            )
            information = np.moveaxis(np.array([[rows.total(a * b) / unit**2 for b in slopes] for a in slopes]), -1, 0)
        return None if information is None else information + self.model.prior_information(theta)

    @cached_property
    @quietly
    def se(self) -> Floats:
        if self._shares is not None:
            se = np.sqrt(self.theta * (self._shares.rest - self.theta) / self._shares.mass)
        else:
            se = np.hypot.reduce(self.root, axis=2, initial=0).T
        return np.where(self._is_curved & (se > 0), se, np.nan)

    @quietly
    def cov(self) -> Floats:
        """Return the covariance, with shape (groups, free, free)."""
        has_se = ~np.isnan(self.se.T)
        return np.where(has_se[:, :, None] & has_se[:, None], self.root @ self.root.mT, np.nan)

    @quietly
    def interval(self, level: float, method: str) -> tuple[Floats, Floats]:
        if not (isinstance(level, float) and 0 < level < 1):
            raise InputError(f"level must be a probability between 0 and 1, such as 0.95, not {level!r}.")
        if method not in _METHODS:
            raise unknown_name("interval method", method, _METHODS)
        tail = (1 - level) / 2
        if method == "auto" and (posterior := self.estimate.posterior) is not None:
            return posterior.quantile(tail), posterior.quantile(1 - tail)
        reach = -special.ndtri(tail) * self.se
        if method == "wald":
            return self.theta - reach, self.theta + reach
        return self._stretched(-reach), self._stretched(reach)

    def _stretched(self, reach: Floats) -> Floats:
        """Go `reach` from the mode on the log scale of a positive parameter, or the logit scale of a probability."""
        ranges = np.array([self.model.family.parameters[name][:2] for name in self.model.free_names]).reshape(-1, 2)
        near_lower, near_upper = 1 / (self.theta - ranges[:, :1]), 1 / (ranges[:, 1:] - self.theta)
        chart = Chart(self.theta, list(range(len(reach))), near_lower, near_upper, near_lower + near_upper == 0, reach)
        moved = chart.moved(np.minimum(reach / chart.jacobian, 700)[:, None])[:, 0]
        return np.asarray(np.clip(moved, *(ends[self.model.free] for ends in self.estimate.box)))

    @property
    def interval_name(self) -> str:
        if self.estimate.posterior is not None:
            return "the exact posterior's central interval"
        return "from the curvature at the mode, on the log or logit scale for a bounded parameter"

    @cached_property
    @quietly
    def edf(self) -> Floats:
        """The number of parameters, less the share of the curvature that is the prior's."""
        count = len(self.theta) - (self._shares is not None)
        if not self.model.has_prior:
            return np.full(self.estimate.groups, float(count))
        if self._shares is not None:
            return np.asarray(count * np.fmin(self._shares.counts.sum(axis=0) / self._shares.mass, 1))
        prior = self.model.prior_information(self.estimate.theta)[:, self.model.free][:, :, self.model.free]
        return np.asarray(np.clip(count - np.nansum(prior * self.cov(), axis=(1, 2)), 0, count))

    @property
    def aic(self) -> Floats:
        return np.asarray(2 * (self.edf - self.estimate.loglik))

    @quietly
    def log_evidence(self) -> float:
        """Return a single sample's log marginal likelihood: exact, or Laplace's approximation, or NaN if improper."""
        estimate, theta = self.estimate, self.estimate.mode.theta.copy()
        if estimate.posterior is None:
            volume = np.linalg.slogdet(self.root[0])[1] + len(self.theta) * math.log(2 * math.pi) / 2
            value = estimate.loglik[0] + self._log_prior(theta[:, 0]) + volume
            return float(value) if np.isfinite(value) else math.nan
        # Bayes's rule holds at every point, so take one inside the range.
        inner = estimate.posterior.quantile(0.5) if self._shares is None else self._shares.mean()
        theta[self.model.free] = inner
        point = inner[0, 0] if self._shares is None else inner[:, 0] / self._shares.rest
        prior: Any = self.model.prior_of(self.model.free_names[0])
        posterior: Any = estimate.posterior.as_prior(0)
        loglik = estimate.likelihood(theta[:, None])[0, 0] if estimate.n > 0 else 0.0
        return float(loglik + prior.logpdf(point) - posterior.logpdf(point))

    def _log_prior(self, theta: Floats) -> float:
        total = 0.0 if self.model.joint is None else float(self.model.joint.logpdf(theta[self.model.joint_indexes]))
        for index, name in zip(self.model.free, self.model.free_names, strict=True):
            prior, (lower, upper) = self.model.prior_of(name), self.model.bounds(name)
            if isinstance(prior, Flat) and (upper - lower == math.inf or not prior.is_truncated):
                return math.nan
            if isinstance(prior, Univariate):
                total += float(replace(prior, lower=lower, upper=upper).logpdf(theta[index]))
        return total


def _inverse_root(information: Floats) -> Floats:
    spread = 1 / np.sqrt(information.diagonal(axis1=1, axis2=2))
    bends, axes = np.linalg.eigh(np.nan_to_num(information * spread[:, :, None] * spread[:, None]))
    root = spread[:, :, None] * axes / np.sqrt(bends)[:, None]
    return np.where(np.isfinite(root).all(axis=(1, 2), keepdims=True), root, np.nan)
