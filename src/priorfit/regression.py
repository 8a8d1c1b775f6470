"""The front door for regressions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from priorfit.likelihood.registry import choose_likelihood
from priorfit.model.model import fitted
from priorfit.model.training import prepare
from priorfit.results.regression import RegressionFit


def glm(
    formula: Any = None,
    data: Any = None,
    family: str = "gaussian",
    *,
    link: str | None = None,
    prior: Any = None,
    known: Mapping[str, float] | None = None,
    weights: Any = None,
    precision: Any = None,
    trials: Any = None,
    exposure: Any = None,
    offset: Any = None,
    intercept: bool = True,
    X: Any = None,
    y: Any = None,
) -> RegressionFit:
    """Fit a regression: minimise `-sum_i w_i log p(y_i | b) - log p(b)` over the coefficients `b`.

    Call it as `glm(formula, data, family)` or as `glm(X, y, family)`.

    Parameters
    ----------
    formula, data
        A formula such as `"y ~ x * g"`, and a pandas or Polars frame, an Arrow table, a dict of columns or a path.
    X, y
        An array or a frame of shape (rows, columns), and a response of shape (rows,). Array columns are `x0`, `x1`, ...
    family
        `"gaussian"`, `"bernoulli"`, `"binomial"`, `"poisson"`, `"negative_binomial"`, `"gamma"`, `"inverse_gaussian"`,
        `"tweedie"`, `"quasipoisson"` or `"quasibinomial"`.
    link
        `"identity"`, `"log"`, `"logit"`, `"probit"`, `"cloglog"`, `"cauchit"`, `"inverse"`, `"inverse_squared"` or
        `"sqrt"`. The default is the identity for Gaussian models, the logit for binary ones, and otherwise the log.
    prior
        None for maximum likelihood; a prior, in the columns' own units, for every coefficient but the intercept;
        `"weak"`; or a dict from term or column name to any of those, with `"*"` for the rest.
    known
        Fixes `sigma`, `dispersion`, `theta` or `power`.
    weights, precision, trials, exposure, offset
        Each a column's name, an array of shape (rows,) or a number. `weights` count copies of a row, `precision`
        divides its variance, `trials` makes the response a count of successes, `exposure` multiplies the mean, and
        `offset` adds to the linear predictor.
    intercept
        Whether to add an intercept to `X`.

    Raises
    ------
    InputError
        For an argument or a value that cannot be used. Rows with a missing value are dropped, with a note.
    NoEstimateError
        If no finite or unique mode exists.
    ConvergenceError
        If the mode was not reached.
    """
    options = {"weights": weights, "precision": precision, "trials": trials, "exposure": exposure, "offset": offset}
    given = {role: value for role, value in options.items() if value is not None}
    likelihood = choose_likelihood(family, link, known)
    first, second = formula if X is None else X, data if y is None else y
    with np.errstate(all="ignore"):
        return RegressionFit(fitted(prepare(first, second, likelihood, prior, intercept, given)))
