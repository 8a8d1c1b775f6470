"""`pf.fit`: one distribution, or one for each group."""

from collections.abc import Mapping
from typing import Any, overload

from priorfit.data.columns import as_numbers
from priorfit.distributions.estimate import quietly, solve
from priorfit.distributions.explain import raise_failure
from priorfit.distributions.families import FAMILIES, family_of
from priorfit.distributions.family import Family
from priorfit.distributions.likelihood import likelihood_of
from priorfit.distributions.model import Model, build_model
from priorfit.distributions.pooling.learning import asks_to_learn, solve_pooled
from priorfit.distributions.reading import ONE_SAMPLE, read_levels, read_outcomes, read_plain, read_rows
from priorfit.distributions.search.region import Mode
from priorfit.errors import InputError
from priorfit.results.distribution import DistributionFit
from priorfit.results.distribution_groups import GroupedFit

_NO_NOTES: tuple[str, ...] = ()
_PLAIN_MODELS = {name: Model(family) for name, family in FAMILIES.items() if name not in ("categorical", "bernoulli")}


@overload
def fit(distribution: Any, y: Any, *, by: None = None, **options: Any) -> DistributionFit: ...
@overload
def fit(distribution: Any, y: Any, *, by: Any, **options: Any) -> GroupedFit: ...
@quietly  # type: ignore[misc]
def fit(
    distribution: Any,
    y: Any,
    *,
    prior: Any = None,
    known: Mapping[Any, float] | None = None,
    weights: Any = None,
    trials: Any = None,
    exposure: Any = None,
    censored: Any = None,
    truncated: tuple[Any, Any] | None = None,
    levels: Any = None,
    by: Any = None,
) -> DistributionFit | GroupedFit:
    """Fit a distribution by maximum likelihood or, with a prior, find the posterior's mode.

    Parameters
    ----------
    distribution
        A name, such as `"weibull"`, or a univariate distribution of `scipy.stats`.
    y
        The values, of shape (n,). A row with a missing value is dropped.
    prior
        A dict from parameter names to priors, with `"*"` for the rest, or one prior where that is unambiguous.
        `"learn"` pools the groups of `by` through a conjugate prior that is learned from them.
    known
        Parameters to fix, by name.
    weights
        How many copies each row stands for.
    trials, exposure
        A binomial's number of trials, or what multiplies the mean of a count: one number, or one for each row.
    censored
        True where the value is only known to be at least `y`. Or a dict of `"right"` and `"left"` flags, and `"upper"`
        for the upper ends of intervals that start at `y`.
    truncated
        `(lower, upper)`, outside which a value goes unrecorded. Each is None, a number, or one for each row.
    levels
        A categorical's possible values, if some may not have been observed.
    by
        Each row's group. Every group gets a fit of its own.

    Raises
    ------
    InputError
        If an argument or a value cannot be used.
    NoEstimateError
        If a single sample has no mode. A group with none gets NaN and a reason instead.
    """
    model = _PLAIN_MODELS.get(distribution) if type(distribution) is str else None
    if model is not None and prior is known is levels is None:
        y, is_pooled, notes = as_numbers(y, "y"), False, _NO_NOTES
    else:
        family = family_of(distribution)
        is_pooled = asks_to_learn(prior, family)
        model, y, notes = _read_model(family, y, None if is_pooled else prior, known, levels)
    family, origin = model.family, ONE_SAMPLE
    sample = read_plain(family, y) if weights is trials is exposure is censored is truncated is by is None else None
    if sample is None:
        options = {"weights": weights, "trials": trials, "exposure": exposure, "censored": censored, "by": by}
        sample, origin = read_rows(family, y, options | {"truncated": truncated})
    if notes:
        origin = origin._replace(notes=notes + origin.notes)
    if model.by_group is not None:
        model = model.for_groups(origin.groups)
    estimate = (solve_pooled if is_pooled else solve)(model, sample, likelihood_of(family, sample))
    if by is not None:
        return GroupedFit(estimate, origin)
    if type(estimate.solution) is Mode:
        raise_failure(estimate)
    return DistributionFit(estimate, origin)


def _read_model(family: Family, y: Any, prior: Any, known: Any, levels: Any) -> tuple[Model, Any, tuple[str, ...]]:
    notes = _NO_NOTES
    if family.name == "categorical":
        family, y = read_levels(y, levels, prior)
    elif levels is not None:
        raise InputError(f"levels does not apply to {family.name}, only to categorical.")
    elif family.name == "bernoulli":
        y, notes = read_outcomes(y)
    else:
        y = as_numbers(y, "y")
    return build_model(family, prior, known), y, notes
