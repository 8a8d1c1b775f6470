"""Learned scales. Run as a script, it prints held-out losses on the data that scikit-learn and statsmodels ship."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Race, workload
from regression import by_tolerance, correlated_columns
from scipy.special import expit
from sklearn import datasets
from sklearn.linear_model import BayesianRidge, LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import priorfit as pf


def logistic_cv(**options):
    return LogisticRegressionCV(
        solver="newton-cholesky", scoring="neg_log_loss", l1_ratios=(0,), use_legacy_attributes=False, **options
    )


def mean_of(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def training_and_test(scale, seed):
    generator, rows = np.random.default_rng(seed), int(50_000 * scale)
    X = correlated_columns(generator, 2 * rows, 200)
    return generator, X[:rows], X[rows:], X @ generator.normal(0, 0.1, 200)


@workload("learn", target=10)
def learn(scale, seed):
    generator, X, new, eta = training_and_test(scale, seed)
    y, truth = np.split((generator.random(len(eta)) < expit(eta)).astype(float), 2)
    peers = {"LogisticRegressionCV": by_tolerance(lambda tol: logistic_cv(tol=tol).fit(X, y), (1e-4, 1e-6))}

    def ours():
        return pf.glm(X, y, "bernoulli", prior="learn")

    def held_out(model):
        return log_loss(truth, mean_of(model, new))

    losses = f"{held_out(ours()):.5f} against {held_out(logistic_cv().fit(X, y)):.5f}"
    return Race(ours, peers, held_out, extra={"held-out loss": losses})


@workload("learn-gaussian", target=3)
def learn_gaussian(scale, seed):
    generator, X, new, eta = training_and_test(scale, seed)
    y, truth = np.split(eta + generator.standard_normal(len(eta)), 2)
    peers = {kind.__name__: {"": lambda kind=kind: kind().fit(X, y)} for kind in (RidgeCV, BayesianRidge)}
    return Race(lambda: pf.glm(X, y, prior="learn"), peers, lambda fit: mean_squared_error(truth, fit.predict(new)))


@workload("pool", target=20)
def pool(scale, seed):
    generator, rows, levels = np.random.default_rng(seed), int(20_000 * scale), int(1000 * scale)
    data = pd.DataFrame({"x": generator.standard_normal(rows), "g": generator.integers(0, levels, rows)})
    data["y"] = 0.5 * data.x + generator.normal(0, 0.7, levels)[data.g] + generator.standard_normal(rows)
    model = sm.MixedLM.from_formula("y ~ x", data, groups="g")
    model.fit()
    reml = pf.Normal(0, pf.Learn(hyperprior=pf.Flat()))

    def ours():
        fit = pf.glm("y ~ x + pool(g)", data, prior={"pool(g)": reml})
        return fit.learned["scale"].iloc[0] / fit.aux["sigma"]

    def mixed():
        fit = sm.MixedLM.from_formula("y ~ x", data, groups="g").fit()
        return (fit.cov_re.iloc[0, 0] / fit.scale) ** 0.5

    return Race(ours, {"MixedLM": {"": mixed}}, lambda ratio: -model.loglike(np.array([ratio])))


def arrays(loaded):
    return loaded.exog.to_numpy(float), loaded.endog.to_numpy(float)


def held_out_losses(X, y, entrants, loss):
    totals = dict.fromkeys(entrants, 0.0)
    for train, test in RepeatedKFold(n_splits=5, n_repeats=4, random_state=0).split(X):
        for name, fit in entrants.items():
            totals[name] += loss(y[test], mean_of(fit(X[train], y[train]), X[test])) / 20
    return "; ".join(f"{name} {total:.5g}" for name, total in totals.items())


def standardised(model):
    return make_pipeline(StandardScaler(), model).fit


def main():
    warnings.simplefilter("ignore")
    gaussian = {"diabetes": datasets.load_diabetes(return_X_y=True)}
    for name in ("stackloss", "longley", "copper", "ccard", "scotland", "statecrime"):
        gaussian[name] = arrays(getattr(sm.datasets, name).load_pandas())
    for name, (X, y) in gaussian.items():
        entrants = {"priorfit": lambda X, y: pf.glm(X, y, prior="learn")}
        entrants |= {kind.__name__: standardised(kind()) for kind in (RidgeCV, BayesianRidge)}
        print(f"{name:<14}{held_out_losses(X, y, entrants, mean_squared_error)}")

    digits, wine = datasets.load_digits(), datasets.load_wine()
    affairs = arrays(sm.datasets.fair.load_pandas())
    binary = {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits, odd": (digits.data, digits.target % 2),
        "wine, class 1": (wine.data, (wine.target == 1) * 1),
        "fair": (affairs[0], (affairs[1] > 0) * 1),
        "spector": arrays(sm.datasets.spector.load_pandas()),
    }
    for name, (X, y) in binary.items():
        entrants = {"priorfit": lambda X, y: pf.glm(X, y, "bernoulli", prior="learn")}
        entrants["LogisticRegressionCV"] = standardised(logistic_cv())
        print(f"{name:<14}{held_out_losses(X, y, entrants, lambda y, p: log_loss(y, p, labels=[0, 1]))}")

    for name, (response, predictors, factor) in {
        "grunfeld": ("invest", "value + capital", "firm"),
        "fair": ("rate_marriage", "age + children", "occupation_husb"),
    }.items():
        data, errors = getattr(sm.datasets, name).load_pandas().data, np.zeros(2)
        for train, test in RepeatedKFold(n_splits=5, n_repeats=4, random_state=0).split(data):
            old, new = data.iloc[train], data.iloc[test]
            ours = pf.glm(f"{response} ~ {predictors} + pool({factor})", old).predict(new)
            mixed = sm.MixedLM.from_formula(f"{response} ~ {predictors}", old, groups=factor).fit(method="powell")
            theirs = mixed.predict(new) + new[factor].map({g: u.iloc[0] for g, u in mixed.random_effects.items()})
            errors += [mean_squared_error(new[response], predicted) / 20 for predicted in (ours, theirs)]
        print(f"{name:<14}priorfit {errors[0]:.5g}; MixedLM {errors[1]:.5g}")


if __name__ == "__main__":
    main()
