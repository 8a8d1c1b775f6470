"""Regression with no prior or a Normal one."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from harness import Race, workload
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import priorfit as pf

TOLERANCES = (1e-3, 1e-4, 1e-6, 1e-8)


def by_tolerance(call, tolerances=TOLERANCES):
    return {f"tol={tolerance:g}": partial(call, tolerance) for tolerance in tolerances}


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def correlated_columns(generator, rows, columns, correlation=0.5):
    X = generator.standard_normal((rows, columns))
    X *= (1 - correlation) ** 0.5
    X += correlation**0.5 * generator.standard_normal((rows, 1))
    return X


def logistic_objective(X, y, precision):
    def objective(result):
        coef = np.asarray(getattr(result, "params", result))
        eta = coef[0] + X @ coef[1:]
        return np.logaddexp(0, eta).sum() - y @ eta + precision * coef[1:] @ coef[1:] / 2

    return objective


def added_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@workload("tall", target=5)
def tall(scale, seed):
    generator, rows = np.random.default_rng(seed), int(1_000_000 * scale)
    X = correlated_columns(generator, rows, 100)
    y = (generator.random(rows) < expit(X @ generator.normal(0, 0.15, 100) - 1)).astype(float)
    X += generator.normal(0, 2, 100)
    X *= 10 ** generator.uniform(-1, 2, 100)

    def ours():
        return pf.glm(X, y, "bernoulli", prior=pf.Normal(0, 1)).params.to_numpy()

    def scikit_learn(tol):
        return coefficients(LogisticRegression(C=1, solver="newton-cholesky", tol=tol).fit(X, y))

    def glum(tol):
        model = GeneralizedLinearRegressor(family="binomial", alpha=1 / rows, l1_ratio=0, gradient_tol=tol)
        return coefficients(model.fit(X, y))

    ours()
    peers = {"scikit-learn": by_tolerance(scikit_learn), "glum": by_tolerance(glum)}
    return Race(ours, peers, logistic_objective(X, y, 1), extra={"memory": f"{added_memory(ours) / X.nbytes:.1%} of X"})


def policies(generator, rows, sizes=(3, 5, 8, 12, 25, 60, 300, 2000)):
    data = pd.DataFrame(generator.standard_normal((rows, 5)), columns=[f"x{k}" for k in range(5)])
    eta = data.to_numpy() @ generator.normal(0, 0.1, 5) - 1.5
    for k, size in enumerate(sizes):
        shares = generator.permutation(1 / np.arange(1, size + 1))
        codes = generator.choice(size, rows, p=shares / shares.sum())
        levels = pd.Categorical.from_codes(codes, [f"level{level:04}" for level in range(size)])
        data[f"g{k}"] = levels.remove_unused_categories()
        eta += generator.normal(0, 0.2, size)[codes]
    years = generator.uniform(0.1, 1, rows)
    return data.assign(years=years, claims=generator.poisson(years * np.exp(eta)))


@workload("factors", target=6)
def factors(scale, seed):
    data, prior = policies(np.random.default_rng(seed), int(1_000_000 * scale)), pf.Normal(0, 0.2)
    numbers, groups = list(data.filter(regex="^x")), list(data.filter(regex="^g"))
    terms, alpha = " + ".join(numbers + groups), pf.to_penalty(prior, n=len(data), convention="glum")

    def ours():
        return pf.glm(f"claims ~ {terms}", data, "poisson", exposure="years", prior=prior).params.to_numpy()

    def glum(tol):
        model = GeneralizedLinearRegressor(
            family="poisson", alpha=alpha, l1_ratio=0, gradient_tol=tol, formula=f"claims ~ {terms}", drop_first=True
        )
        return coefficients(model.fit(data, offset=np.log(data["years"])))

    def encoder():
        return ColumnTransformer([("x", "passthrough", numbers), ("g", OneHotEncoder(drop="first"), groups)])

    def scikit_learn(tol):
        model = make_pipeline(
            encoder(),
            PoissonRegressor(alpha=alpha * len(data) / data["years"].sum(), solver="newton-cholesky", tol=tol),
        )
        model.fit(data, data["claims"] / data["years"], poissonregressor__sample_weight=data["years"])
        return coefficients(model[-1])

    X = encoder().fit_transform(data)

    def objective(coef):
        eta = coef[0] + X @ coef[1:] + np.log(data["years"].to_numpy())
        return np.exp(eta).sum() - data["claims"].to_numpy() @ eta + coef[1:] @ coef[1:] / (2 * prior.scale**2)

    return Race(ours, {"glum": by_tolerance(glum), "scikit-learn": by_tolerance(scikit_learn)}, objective)


@workload("small", target=1.5)
def small(scale, seed):
    generator = np.random.default_rng(seed)
    X = correlated_columns(generator, int(200 * scale), 5, 0.3)
    y = (generator.random(len(X)) < expit(X @ generator.normal(0, 0.6, 5))).astype(float)
    with_constant = sm.add_constant(X)

    def scikit_learn(tol):
        return coefficients(LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol).fit(X, y))

    peers = {
        "statsmodels": by_tolerance(lambda tol: sm.Logit(y, with_constant).fit(disp=0, tol=tol)),
        "scikit-learn": by_tolerance(scikit_learn),
    }
    return Race(lambda: pf.glm(X, y, "bernoulli"), peers, logistic_objective(X, y, 0), slack=1e-9)
