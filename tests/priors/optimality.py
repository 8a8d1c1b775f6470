"""The optimality conditions of a GLM under any prior, written out densely with no code of the library's."""

import numpy as np
from numpy.testing import assert_allclose
from regression.builders import LINKS, VARIANCES
from scipy import sparse


def dispersion_of(fit):
    return fit.aux["sigma"] ** 2 if "sigma" in fit.aux else fit.aux.get("dispersion", 1.0)


def score(fit, x, y, coef=None, weights=1.0):
    """The log likelihood's gradient, and the root of its expected curvature's diagonal."""
    coef = fit.params.to_numpy() if coef is None else coef
    mean, slope, _ = LINKS[fit.link]
    eta = x @ coef
    is_canonical = (fit.family, fit.link) == ("bernoulli", "logit")  # where the ratio may be 0 / 0
    ratio = 1.0 if is_canonical else slope(eta) / VARIANCES[fit.family](mean(eta), fit.aux)
    weight = weights * ratio / dispersion_of(fit)
    return x.T @ (weight * (np.asarray(y) - mean(eta))), np.sqrt((x * x).T @ (weight * slope(eta)))


def assert_stationary(coef, pull, size, *, rate=0.0, centre=0.0, lower=-np.inf, upper=np.inf, atol=1e-6):
    """No coefficient can gain by moving. `pull` is the gradient of the log posterior without its Laplace part."""
    assert np.all((lower <= coef) & (coef <= upper))
    up = np.where(coef < upper, pull - np.where(coef >= centre, rate, -np.asarray(rate)), 0)
    down = np.where(coef > lower, np.where(coef > centre, rate, -np.asarray(rate)) - pull, 0)
    assert_allclose(np.maximum(np.maximum(up, down), 0) / np.where(size > 0, size, 1), 0, atol=atol)


def slopes_only(value, width, intercept=0.0):
    return np.append(intercept, np.broadcast_to(value, width - 1))


def with_ones(x):
    ones = np.ones((x.shape[0], 1))
    return (
        sparse.hstack([ones, sparse.csr_array(x, dtype=float)], format="csr")
        if sparse.issparse(x)
        else np.hstack([ones, x])
    )


def assert_elastic_mode(fit, x, y, *, normal=np.inf, laplace=np.inf, centre=0.0, coef=None, atol=1e-6, **bounds):
    """Check a fit to `x` with a flat intercept and these scales on the slopes."""
    x, coef = with_ones(x), fit.params.to_numpy() if coef is None else coef
    pull, size = score(fit, x, y, coef)
    precision, centre = slopes_only(np.power(normal, -2.0), len(coef)), slopes_only(centre, len(coef))
    limits = {side: slopes_only(at, len(coef), np.inf if side == "upper" else -np.inf) for side, at in bounds.items()}
    rate = slopes_only(np.reciprocal(np.asarray(laplace, dtype=float)), len(coef))
    pull, size = pull - precision * (coef - centre), np.sqrt(size**2 + precision)
    assert_stationary(coef, pull, size, rate=rate, centre=centre, atol=atol, **limits)


def correlated(rng, rows, columns, correlation=0.5):
    return np.sqrt(1 - correlation) * rng.normal(size=(rows, columns)) + np.sqrt(correlation) * rng.normal(
        size=(rows, 1)
    )


def response(rng, family, x, signals=5):
    from regression.builders import default_link, draw

    eta = x[:, :signals] @ rng.choice([-1.0, 1.0], signals)
    return draw(rng, family, LINKS[default_link(family)][0](0.8 * (eta - eta.mean()) / eta.std()))
