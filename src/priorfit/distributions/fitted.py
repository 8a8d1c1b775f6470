"""The fitted distribution, as SciPy's."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorfit.arrays import Array
from priorfit.distributions.estimate import Estimate, quietly
from priorfit.distributions.families.categorical import Categorical
from priorfit.errors import InputError


@quietly
def frozen(estimate: Estimate, is_grouped: bool) -> Any:
    """Return the distribution before any truncation, at an exposure of 1. Groups give it arrays of parameters."""
    family, rows = estimate.model.family, estimate.description()
    trials = None
    if family.size_name == "trials" and rows.size is not None:
        fewest, trials = rows.with_values(rows.size).extremes
        if np.any(fewest < trials):
            raise InputError(
                "The rows differ in their number of trials, so they have no one distribution. "
                "For n trials, use scipy.stats.binom(n, fit.params['p'])."
            )
    scipy, arguments = family.as_scipy(trials, *(estimate.theta if is_grouped else estimate.theta[:, 0]))
    return scipy(*arguments)


@quietly
def quantiles(estimate: Estimate, q: ArrayLike) -> Array:
    """Return the quantiles, with the shape of `q` and then an axis for the groups."""
    try:
        shares = np.asarray(q, dtype=float)[..., None]
    except (TypeError, ValueError):
        shares = np.array(np.nan)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError(f"q must be a probability between 0 and 1, or several, not {q!r}.")
    model = estimate.model
    if isinstance(model.family, Categorical):
        codes = (np.cumsum(estimate.theta, axis=0)[:-1] < shares[..., None] - 1e-12).sum(axis=-2)
        return np.array([*model.names, None], dtype=object)[np.where(np.isnan(estimate.theta[0]), -1, codes)]
    distribution = frozen(estimate, True)
    # SciPy puts the quantile 0 of a count one below its support.
    return np.asarray(np.maximum(distribution.ppf(shares), distribution.support()[0]))
