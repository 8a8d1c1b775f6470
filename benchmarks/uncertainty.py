"""What `summary()` costs beside the fit: `python benchmarks/uncertainty.py`."""

import time
from functools import partial

import numpy as np
from regression import correlated_columns, policies
from scipy.special import expit

import priorfit as pf


def logistic(rows, columns, spread, prior):
    generator = np.random.default_rng(0)
    X = correlated_columns(generator, rows, columns)
    y = 1.0 * (generator.random(rows) < expit(X @ generator.normal(0, spread, columns) - 1))
    return partial(pf.glm, X, y, "bernoulli", prior=prior)


def factors():
    data = policies(np.random.default_rng(0), 1_000_000)
    formula = f"claims ~ {' + '.join(data.filter(regex='^[xg]'))}"
    return partial(pf.glm, formula, data, "poisson", exposure="years", prior=pf.Normal(0, 0.2))


def seconds(make_fit):
    start = time.perf_counter()
    fit = make_fit()
    fitted = time.perf_counter()
    fit.summary()
    return fitted - start, time.perf_counter() - fitted


if __name__ == "__main__":
    priors = (None, "weak", "learn", pf.Laplace(0, 0.3), pf.Cauchy(0, 2.5), pf.Normal(0, 1, lower=0), pf.Jeffreys())
    cases = {f"200 x 10, {prior}": partial(logistic, 200, 10, 0.4, prior) for prior in priors}
    cases |= {"tall": partial(logistic, 1_000_000, 100, 0.15, pf.Normal(0, 1)), "factors": factors}
    for name, make in cases.items():
        make_fit = make()
        fit, summary = np.min([seconds(make_fit) for _ in range(4)], axis=0)
        print(
            f"{name:<34} fit {fit:6.3f} s   summary {summary:6.3f} s   {summary / fit:5.1f} times the fit", flush=True
        )
