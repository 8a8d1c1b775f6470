"""What `pf.fit` returns. Nothing is computed, and no table is built, until it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from priorfit.arrays import Array, Floats
from priorfit.display.distribution import summarise
from priorfit.display.summary import Summary
from priorfit.distributions.conjugate import Updated
from priorfit.distributions.estimate import Estimate, quietly
from priorfit.distributions.explain import failures, notes_on
from priorfit.distributions.fitted import frozen, quantiles
from priorfit.distributions.grid import GridCheck, grid_mode
from priorfit.distributions.holdout import leave_one_out
from priorfit.distributions.inference import Inference
from priorfit.distributions.reading import Origin
from priorfit.distributions.uncertainty import derived
from priorfit.distributions.uncertainty.intervals import Uncertainty
from priorfit.distributions.uncertainty.other_priors import matched_prior, surprises, under_width
from priorfit.errors import InputError, counted, unknown_name
from priorfit.posterior.levels import check_method, sample_generator, tail_of
from priorfit.priors import Prior
from priorfit.priors.groups import ByGroup
from priorfit.results.held_out import HeldOut, LeaveOneOut
from priorfit.results.labelled import labelled_series
from priorfit.results.sensitivity import Point, Sensitivity


def _pandas() -> Any:
    import pandas as pd

    return pd


class _Fit(ABC):
    """What one sample's fit and a fit by groups share. Tables hold the estimated parameters, not the known ones."""

    _estimate: Estimate
    _origin: Origin

    def __init__(self, estimate: Estimate, origin: Origin) -> None:
        state = self.__dict__
        state["_estimate"], state["_origin"] = estimate, origin

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A fit cannot be changed.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("A fit cannot be changed.")

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._estimate)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty(self._inference)

    @property
    def _names(self) -> Any:
        return _pandas().Index(self._estimate.model.free_names, tupleize_cols=False)

    @abstractmethod
    def _by_parameter(self, values: Floats, name: str) -> Any:
        """Label an array of shape (free parameters, groups)."""

    @abstractmethod
    def _by_group(self, values: Array) -> Any:
        """Label an array with a value for each group."""

    @abstractmethod
    def _row_labels(self) -> Any: ...

    @abstractmethod
    def _labels_with(self, name: str, labels: Any) -> Any:
        """Return an index of these labels, within each group if there are groups."""

    def _frame(self, index: Any = None, **columns: Floats) -> Any:
        flat = {name: values.T.ravel() for name, values in columns.items()}
        return _pandas().DataFrame(flat, self._row_labels() if index is None else index)

    @property
    def distribution(self) -> str:
        return self._estimate.model.family.name

    @property
    def params(self) -> Any:
        """The mode: the maximum-likelihood estimate if there is no prior."""
        return self._by_parameter(self._inference.theta, "estimate")

    @property
    def mle(self) -> Any:
        """The estimate without the prior, or NaN if there is none."""
        return self._by_parameter(self._estimate.mle[self._estimate.model.free], "mle")

    @property
    def se(self) -> Any:
        """Standard errors from the curvature at the mode: NaN for a parameter on a boundary."""
        return self._by_parameter(self._inference.se, "se")

    @property
    def known(self) -> dict[Any, float]:
        return dict(self._estimate.model.known)

    @property
    def prior(self) -> dict[Any, Prior]:
        model = self._estimate.model
        return {name: model.prior_of(name) for name in model.free_names}

    @property
    def posterior(self) -> Any:
        """The exact posterior, which can be the next fit's prior, or None if the prior is not conjugate."""
        if (posterior := self._estimate.posterior) is None:
            return None
        return self._by_group(np.array([*map(posterior.as_prior, range(self._estimate.groups))], dtype=object))

    @property
    def n(self) -> Any:
        """The number of rows used, or their total weight."""
        n = np.atleast_1d(self._estimate.n)
        return self._by_group(n.astype(int) if ((n == np.rint(n)) & (n < 2**53)).all() else n)

    @property
    def loglik(self) -> Any:
        return self._by_group(self._estimate.loglik)

    @property
    def edf(self) -> Any:
        """The number of estimated parameters, less the share that the prior determines."""
        return self._by_group(self._inference.edf)

    @property
    def aic(self) -> Any:
        return self._by_group(self._inference.aic)

    @property
    def log_evidence(self) -> Any:
        """The log marginal likelihood, exact or by quadrature. It is NaN unless every parameter has a proper prior."""
        return self._by_group(self._uncertainty.log_evidence)

    @property
    def notes(self) -> list[str]:
        return notes_on(self._inference, self._origin)

    @property
    def dist(self) -> Any:
        """A frozen SciPy distribution: before any truncation, and at an exposure of 1."""
        return frozen(self._estimate, self._origin.groups is not None)

    def interval(self, level: float = 0.95, method: str = "auto") -> Any:
        """Return `lower` and `upper`: the posterior's central interval or, with no prior, the profile likelihood's.

        `method="wald"` gives the estimate plus and minus a multiple of `se`, which can leave the parameter's range.
        """
        check_method(method)
        tail, uncertainty = tail_of(level), self._uncertainty
        lower, upper = uncertainty.wald(tail) if method == "wald" else uncertainty.intervals(tail).ends
        return self._frame(lower=lower, upper=upper)

    def table(self, level: float = 0.95) -> Any:
        """Return `estimate`, `se`, `lower` and `upper`."""
        lower, upper = self._uncertainty.intervals(tail_of(level)).ends
        return self._frame(estimate=self._inference.theta, se=self._inference.se, lower=lower, upper=upper)

    def summary(self, level: float = 0.95) -> Summary:
        return summarise(self._uncertainty, self._origin, level)

    def sample(self, n: int = 1000, seed: Any = 0) -> Any:
        """Return `n` draws from the posterior, with a column for each row of `table()`."""
        shape = (self._uncertainty.width, n, self._estimate.groups)
        uniforms = sample_generator(n, shape[0] * shape[2], seed).random(shape)
        draws = self._uncertainty.draws(uniforms)[self._estimate.model.free]
        return _pandas().DataFrame(draws.transpose(1, 2, 0).reshape(n, -1), columns=self._row_labels())

    def quantile_interval(self, q: ArrayLike, level: float = 0.95) -> Any:
        """Return `lower` and `upper` for each `quantile(q)`."""
        lower, upper = derived.quantile_ends(self._uncertainty, q, tail_of(level))
        return self._frame(self._labels_with("q", np.ravel(q)), lower=lower, upper=upper)

    def predict_interval(
        self, level: float = 0.95, of: str = "mean", *, trials: Any = None, exposure: Any = None
    ) -> Any:
        """Return `lower` and `upper` for the distribution's `"mean"`, or for one more `"observation"`.

        A count's is at the `trials` or `exposure` given here: by default, the rows' trials or an exposure of 1.
        """
        sizes = {"trials": trials, "exposure": exposure}
        lower, upper = derived.prediction_ends(self._uncertainty, of, sizes, tail_of(level))
        return self._frame(self._labels_with("of", [of]), lower=lower, upper=upper)

    def sensitivity(self) -> Sensitivity:
        """Refit under tighter and wider priors, and say which conclusions are the data's and which the prior's."""
        model, uncertainty = self._estimate.model, self._uncertainty
        if not model.has_prior:
            raise InputError("This fit has no prior, so it has no sensitivity to one.")

        def refit(width: float) -> Point:
            return Point(*(values.T.ravel() for values in under_width(uncertainty, width)))

        names = [": ".join(map(str, label)) if type(label) is tuple else str(label) for label in self._row_labels()]
        one_sided = [lower >= 0 or upper <= 0 for lower, upper in map(model.bounds, model.free_names)]
        surprise = surprises(uncertainty).T.ravel()
        return Sensitivity(names, refit, surprise, np.tile(one_sided, self._estimate.groups))


class DistributionFit(_Fit):
    """A distribution fitted to one sample."""

    def __repr__(self) -> str:
        values = zip(self._estimate.model.free_names[:8], self._inference.theta[:, 0], strict=False)
        shown = [f"{name}={value:.6g}" for name, value in values] + ["..."] * (len(self._inference.theta) > 8)
        return f"<DistributionFit {self.distribution}({', '.join(shown)}), n={self.n:.10g}>"

    def _by_parameter(self, values: Floats, name: str) -> Any:
        if self.distribution == "categorical":  # levels such as 1 and True would share one remembered index
            return _pandas().Series(values[:, 0], self._names, name=name, copy=True)
        return labelled_series(values[:, 0], tuple(self._estimate.model.free_names), name)

    def _by_group(self, values: Array) -> Any:
        return values.item()

    def _row_labels(self) -> Any:
        return self._names

    def _labels_with(self, name: str, labels: Any) -> Any:
        return _pandas().Index(labels, name=name)

    @property
    def cov(self) -> Any:
        return _pandas().DataFrame(self._inference.cov()[0], self._names, self._names)

    def as_prior(self) -> Prior:
        """Return the posterior, for the next fit: exactly if it is conjugate, and otherwise by its moments."""
        posterior = self._estimate.posterior
        return matched_prior(self._uncertainty) if posterior is None else posterior.as_prior(0)

    def loo(self) -> LeaveOneOut:
        """Return each row's log-likelihood under the fit to the other rows."""
        held = self._held_out()
        return LeaveOneOut(held.scores, held.weights, {}, self._origin.rows)

    def quantile(self, q: ArrayLike) -> Any:
        """Return the value below which a share `q` of the fitted distribution lies: an array for several shares."""
        values = quantiles(self._estimate, q)[..., 0]
        return values if values.ndim else values.item()

    def check_grid(self) -> GridCheck:
        """Maximise the same objective by a grid search over SciPy's densities, for one or two free parameters."""
        found, difference = grid_mode(self._inference, self._estimate.rows(), 0)
        return GridCheck(self._by_parameter(found[:, None], "grid"), difference)

    @quietly
    def _held_out(self) -> HeldOut:
        rows, model = self._estimate.rows(), self._estimate.model
        outcomes = (
            np.array(model.names, dtype=object)[rows.y.astype(int)] if self.distribution == "categorical" else rows.y
        )
        is_censored = np.zeros(len(rows.y)) if rows.censoring is None else ~np.isnan(rows.censoring[:, 0])
        return HeldOut(
            scores=leave_one_out(self._inference, rows),
            weights=rows.row_weights,
            outcomes=np.column_stack([outcomes, is_censored]),
            is_discrete=model.family.support.discrete,
            log_evidence=self.log_evidence,
        )


class GroupedFit(_Fit):
    """A distribution fitted to each group. What is a number for one sample is a series here, and a series a frame."""

    def __repr__(self) -> str:
        return f"<GroupedFit {self.distribution}, {counted(self._estimate.groups, 'group')}>"

    @property
    def _groups(self) -> Any:
        return self._group_index.view()

    @cached_property
    def _group_index(self) -> Any:
        return _pandas().Index(self._origin.groups, name=self._origin.group_name, tupleize_cols=False)

    def _by_parameter(self, values: Floats, name: str) -> Any:
        return _pandas().DataFrame(values.T, self._groups, self._names, copy=True)

    def _by_group(self, values: Array) -> Any:
        return _pandas().Series(values, self._groups, copy=True)

    def _pairs(self, name: str, labels: Any) -> Any:
        return _pandas().MultiIndex.from_product([self._groups, labels], names=[self._origin.group_name, name])

    def _row_labels(self) -> Any:
        return self._labels_with("parameter", self._names)

    def _labels_with(self, name: str, labels: Any) -> Any:
        return self._groups if len(labels) == 1 else self._pairs(name, labels)

    @property
    def known(self) -> dict[Any, float]:
        return {name: value for name, value in super().known.items() if name not in self.aux}

    @property
    def aux(self) -> dict[str, float]:
        """What pooled groups share besides their prior: a normal's `sigma`, unless it was known."""
        pool = self._estimate.pool
        return {} if pool is None else {name: float(x) for name, x in pool.population.others(pool.mode).items()}

    def as_prior(self) -> ByGroup:
        """Return each group's conjugate posterior, for the next fit. A new group there gets this fit's prior."""
        model, posterior = self._estimate.model, self._estimate.posterior
        if not isinstance(posterior, Updated):
            raise InputError("as_prior() of groups needs a conjugate prior on one parameter, or prior='learn'.")
        before = model.by_group or ByGroup(model.priors[model.free_names[0]], {}, {})
        return before.updated(self._origin.groups or (), posterior.arguments)

    @property
    def cov(self) -> Any:
        """Each group's covariance matrix, one below another: `fit.cov.loc[group]`."""
        count = len(self._names)
        return _pandas().DataFrame(
            self._inference.cov().reshape(len(self._groups) * count, count),
            self._pairs("parameter", self._names),
            self._names,
        )

    @property
    def reasons(self) -> Any:
        """Why each group has no estimate: empty text for a group that has one."""
        reasons = np.full(self._estimate.groups, "", dtype=object)
        for group, (reason, _) in failures(self._estimate).items():
            reasons[group] = reason
        return self._by_group(reasons)

    def table(self, level: float = 0.95) -> Any:
        """Return `estimate`, `se`, `lower`, `upper`, `n` and `reason` by group and, if there are several, parameter.

        Pooled groups also have their data, their own estimate (`mle`), their posterior `mean` and their `shrinkage`.
        """
        columns = {"n": self.n.to_numpy()}
        if (pool := self._estimate.pool) is not None:
            mean: Any = self._uncertainty.intervals(tail_of(level)).mean
            columns |= pool.population.totals | {"mle": self.mle.iloc[:, 0].to_numpy(), "mean": mean[0]}
            columns["shrinkage"] = pool.shrinkage
        columns["reason"] = self.reasons.to_numpy()
        return super().table(level).assign(**{name: x.repeat(len(self._names)) for name, x in columns.items()})

    def quantile(self, q: ArrayLike) -> Any:
        """Return each group's quantile, with a column for each share if there are several."""
        values = quantiles(self._estimate, q)
        if values.ndim == 1:
            return self._by_group(values)
        return _pandas().DataFrame(values.reshape(-1, len(self._groups)).T, self._groups, np.ravel(q))

    def check_grid(self, groups: Iterable[Any] | None = None) -> GridCheck:
        """Search a grid in each of these groups in turn, or in all. Groups with no estimate are passed over."""
        labels = list(self._groups if groups is None else groups)
        for label in labels:
            if label not in self._groups:
                raise unknown_name("group", label, self._groups)
        rows, chosen = self._estimate.rows(), self._groups.get_indexer(labels)
        checks = [grid_mode(self._inference, rows, group) for group in chosen]
        found = _pandas().DataFrame([check[0] for check in checks], self._groups[chosen], self._names)
        return GridCheck(found, float(np.fmax.reduce([check[1] for check in checks], initial=np.nan)))
