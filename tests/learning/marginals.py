"""Marginal likelihoods written out with dense matrices, and data to try them on."""

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit

import priorfit as pf

REML = pf.Normal(0, pf.Learn(hyperprior=pf.Flat()))
RAW_REML = pf.Normal(0, pf.Learn(hyperprior=pf.Flat(), standardize=False))


def gaussian_marginal(y, flat, covariance):
    """Return the log density of y, with the coefficients of the `flat` columns integrated out under a density of 1."""
    inverse = np.linalg.inv(covariance)
    information = flat.T @ inverse @ flat
    miss = y - flat @ np.linalg.solve(information, flat.T @ inverse @ y)
    volume = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return -(volume + miss @ inverse @ miss + (len(y) - flat.shape[1]) * np.log(2 * np.pi)) / 2


def laplace_marginal(terms, X, precision):
    """`terms` maps the linear predictor to the log likelihood, each row's score, and each row's information."""
    coef = np.zeros(X.shape[1])
    for _ in range(60):
        loglik, score, weight = terms(X @ coef)
        curvature = (X.T * weight) @ X + np.diag(precision)
        coef += np.clip(np.linalg.solve(curvature, X.T @ score - precision * coef), -1, 1)
    constant = np.log(precision[precision > 0]).sum() + (precision == 0).sum() * np.log(2 * np.pi)
    return loglik + (constant - precision @ coef**2 - np.linalg.slogdet(curvature)[1]) / 2


def maximum(function, start):
    return optimize.minimize(lambda point: -function(point), start, method="BFGS", jac="3-point", tol=1e-8).x


def dummies(labels):
    return pd.get_dummies(labels).to_numpy(float)


def grouped(rows=150, levels=15, seed=0):
    generator = np.random.default_rng(seed)
    data = pd.DataFrame(generator.normal([0, 50], [1, 10], (rows, 2)), columns=["x", "z"])
    data["g"], data["h"] = generator.permutation(rows) % levels, generator.choice(list("abcd"), rows)
    eta = 0.6 * data.x + 0.03 * (data.z - 50) + generator.normal(0, 0.8, levels)[data.g] + 0.7 * (data.h == "b")
    data["y"] = eta + generator.standard_normal(rows)
    data["event"] = (generator.random(rows) < expit(eta)).astype(float)
    data["amount"] = np.exp(eta) * generator.gamma(3, 1 / 3, rows)
    data["count"] = generator.poisson(2 * data.amount)
    return data
