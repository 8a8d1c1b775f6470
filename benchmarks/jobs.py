"""Everyday jobs, through each interface. A job is a function of the number of rows that returns a `Race`."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from harness import After, Race
from regression import by_tolerance, coefficients, correlated_columns
from scipy.special import expit, xlogy
from shapes import TIGHTER, lasso_objective
from sklearn import linear_model as sk

import priorfit as pf
from priorfit.sklearn import Classifier, Regressor

JOBS = {}
FOLDER = tempfile.TemporaryDirectory()
FORMULA = "lapsed ~ age * channel + np.log(premium) + tenure + score + product"
PEER_LIMIT = 100_000  # beyond these rows, statsmodels' slowest models would take minutes


def job(feature, *interfaces):
    def register(function):
        for interface in interfaces:
            JOBS[feature, interface] = partial(function, interface=interface) if len(interfaces) > 1 else function
        return function

    return register


@cache
def arrays(rows):
    """Correlated columns, a linear predictor that a third of them make, and each row's weight."""
    generator, columns = np.random.default_rng(rows), 8 if rows < 1000 else 24
    X = correlated_columns(generator, rows, columns, 0.4)
    eta = X[:, ::3] @ generator.normal(0, 1, X[0, ::3].size)
    return (X + 1) * generator.uniform(0.5, 3, columns), 0.7 * eta / eta.std(), generator.integers(1, 4, rows) * 1.0


def drawn(family, rows):
    generator, (X, eta, _) = np.random.default_rng(0), arrays(rows)
    match family:
        case "gaussian":
            return X, generator.normal(eta)
        case "bernoulli":  # rare events, where there are rows enough
            return X, 1.0 * (generator.random(rows) < expit(eta - (1 if rows < 1000 else 4)))
        case "poisson":
            return X, 1.0 * generator.poisson(np.exp(eta))
        case "gamma":
            return X, generator.gamma(2, np.exp(eta) / 2)
        case "negative_binomial":
            return X, 1.0 * generator.poisson(generator.gamma(2, np.exp(eta + 1) / 2))
    return X, np.digitize(generator.logistic(eta), [-1, 0, 1])


@cache
def customers(rows):
    """Text columns, missing values and a column in large units."""
    generator, products = np.random.default_rng(rows), 3 if rows < 1000 else 30
    table = pd.DataFrame(
        {
            "age": generator.integers(18, 90, rows),
            "premium": generator.lognormal(6, 0.5, rows).round(2),
            "tenure": generator.exponential(2000, rows).round(),
            "score": np.where(generator.random(rows) < 0.03, np.nan, generator.normal(size=rows).round(3)),
            "channel": generator.choice(["agent", "phone", "web"], rows),
            "product": generator.choice([f"plan {k}" for k in range(products)], rows),
        }
    )
    eta = (50 - table.age) / 50 + 0.5 * table.score.fillna(0) + 0.4 * (table.channel == "web") - np.log10(rows) / 3
    return table.assign(lapsed=1 * (generator.random(rows) < expit(eta)))


def written(rows, suffix):
    path, table = Path(FOLDER.name) / f"{rows}.{suffix}", pl.from_pandas(customers(rows))
    if not path.exists():
        table.write_csv(path) if suffix == "csv" else table.write_parquet(path)
    return path


def coefficients_of(result):
    return np.asarray(result.params) if hasattr(result, "params") else coefficients(result)


def penalised(X, y, family, weights=1.0, precision=0.0):
    def objective(result):
        coef = coefficients_of(result).astype(float)
        eta = coef[0] + X @ coef[1:]
        loss = {
            "gaussian": lambda: (y - eta) ** 2 / 2,
            "bernoulli": lambda: np.logaddexp(0, eta) - y * eta,
            "poisson": lambda: np.exp(eta) - y * eta,
            "gamma": lambda: eta + y * np.exp(-eta),
        }[family]()
        return (weights * loss).sum() + precision * coef[1:] @ coef[1:] / 2

    return objective


def solvers(make, *data, names=("lbfgs", "newton-cholesky"), **options):
    def fit(solver, tol):
        return make(solver=solver, tol=tol, max_iter=1000).fit(*data, **options)

    return {f"scikit-learn {name}": by_tolerance(partial(fit, name)) for name in names}


def untuned(ours, **peers):
    """A race with no objective to match."""
    return Race(ours, {name.replace("_", "-"): {"": call} for name, call in peers.items()}, lambda result: 0)


@job("least squares", "arrays")
def least_squares(rows):
    X, y = drawn("gaussian", rows)
    with_ones = sm.add_constant(X)
    peers = {
        "scikit-learn": {"": lambda: sk.LinearRegression().fit(X, y)},
        "statsmodels": {"": lambda: sm.OLS(y, with_ones).fit()},
    }
    return Race(lambda: pf.glm(X, y), peers, penalised(X, y, "gaussian"))


@job("ridge", "arrays")
def ridge(rows):
    X, y = drawn("gaussian", rows)
    ours = partial(pf.glm, X, y, prior=pf.Normal(0, 1), known={"sigma": 1})
    return Race(ours, {"scikit-learn": {"": lambda: sk.Ridge().fit(X, y)}}, penalised(X, y, "gaussian", precision=1))


@job("logistic, weights, float32", "arrays", "scikit-learn")
def logistic(rows, interface):
    (X, y), weights, prior = drawn("bernoulli", rows), arrays(rows)[2], pf.Normal(0, 1)
    X = X.astype(np.float32)
    ours = {
        "arrays": lambda: pf.glm(X, y, "bernoulli", prior=prior, weights=weights),
        "scikit-learn": lambda: Classifier(prior=prior).fit(X, y, sample_weight=weights),
    }[interface]
    peers = solvers(sk.LogisticRegression, X, y, sample_weight=weights)
    return Race(ours, peers, penalised(X, y, "bernoulli", weights, 1), slack=1e-2)


def with_log_link(family, peer, rows):
    X, y = drawn(family, rows)
    peers = solvers(partial(peer, alpha=0), X, y)
    return Race(lambda: pf.glm(X, y, family), peers, penalised(X, y, family))


job("Poisson", "arrays")(partial(with_log_link, "poisson", sk.PoissonRegressor))
job("gamma", "arrays")(partial(with_log_link, "gamma", sk.GammaRegressor))


@job("negative binomial", "arrays")
def negative_binomial(rows):
    X, y = drawn("negative_binomial", rows)
    model = partial(sm.NegativeBinomial, y, sm.add_constant(X))
    peers = {"statsmodels": {"": lambda: model().fit(method="newton", disp=0)}}

    def objective(fit):
        return -(fit.llf if hasattr(fit, "llf") else fit.loglik)

    return Race(lambda: pf.glm(X, y, "negative_binomial"), peers, objective)


@job("four classes", "arrays")
def classes(rows):
    X, y = drawn("ordinal", rows)

    def objective(fit):
        shares = fit.predict_proba(X) if hasattr(fit, "predict_proba") else np.asarray(fit.predict(X))
        return -np.log(shares[np.arange(rows), y]).sum()

    return Race(lambda: pf.glm(X, y, "multinomial"), solvers(partial(sk.LogisticRegression, C=np.inf), X, y), objective)


@job("ordinal", "arrays")
def ordinal(rows):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    X, y = drawn("ordinal", rows)
    peers = {"statsmodels": lambda: OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=0)}
    return untuned(lambda: pf.glm(X, y, "ordinal"), **peers if rows <= PEER_LIMIT else {})


def largest_rate(X, y):
    return np.abs(X.T @ (y - y.mean())).max()


@job("lasso", "arrays")
def lasso(rows):
    X, y = drawn("gaussian", rows)
    rate = largest_rate(X, y) / 30
    objective = lasso_objective(X, y, "gaussian", np.array([rate]))
    peer = by_tolerance(lambda tol: sk.Lasso(rate / rows, precompute=True, tol=tol).fit(X, y), TIGHTER)
    ours = partial(pf.glm, X, y, prior=pf.Laplace(0, 1 / rate), known={"sigma": 1})
    return Race(ours, {"scikit-learn": peer}, lambda fit: objective(coefficients_of(fit)))


@job("logistic lasso", "arrays")
def logistic_lasso(rows):
    X, y = drawn("bernoulli", rows)
    rate = largest_rate(X, y) / 30
    objective = lasso_objective(X, y, "bernoulli", np.array([rate]))
    liblinear = partial(sk.LogisticRegression, C=1 / rate, l1_ratio=1, intercept_scaling=1000)
    glum = partial(GeneralizedLinearRegressor, family="binomial", alpha=rate / rows, l1_ratio=1)
    peers = {"glum": by_tolerance(lambda tol: glum(gradient_tol=tol).fit(X, y))}
    peers |= solvers(liblinear, X, y, names=["liblinear"]) if rows <= PEER_LIMIT else {}
    ours = partial(pf.glm, X, y, "bernoulli", prior=pf.Laplace(0, 1 / rate))
    return Race(ours, peers, lambda fit: objective(coefficients_of(fit)))


@job("lasso path", "arrays")
def lasso_path(rows):
    X, y = drawn("gaussian", rows)
    rates = largest_rate(X, y) * np.geomspace(1, 0.001, 100)

    def peer(tol):
        means = X.mean(axis=0)
        slopes = sk.lasso_path(X - means, y - y.mean(), alphas=rates / rows, precompute=True, tol=tol)[1].T
        return np.column_stack([y.mean() - slopes @ means, slopes])

    objective = lasso_objective(X, y, "gaussian", rates[::11])
    ours = partial(pf.path, X, y, scales=1 / rates, known={"sigma": 1})
    peers = {"scikit-learn": by_tolerance(peer, TIGHTER)}
    return Race(ours, peers, lambda path: objective(np.asarray(getattr(path, "params", path))[::11]))


@job("learned ridge", "arrays", "scikit-learn")
def learned_ridge(rows, interface):
    X, y = drawn("gaussian", rows)
    ours = partial(pf.glm, X, y, prior="learn") if interface == "arrays" else lambda: Regressor().fit(X, y)
    return untuned(ours, RidgeCV=lambda: sk.RidgeCV().fit(X, y), BayesianRidge=lambda: sk.BayesianRidge().fit(X, y))


@job("learned lasso", "arrays")
def learned_lasso(rows):
    X, y = drawn("gaussian", rows)
    return untuned(lambda: pf.glm(X, y, prior=pf.Laplace(0, "learn")), LassoCV=lambda: sk.LassoCV(cv=10).fit(X, y))


def by_glum(table, tol=1e-4):
    model = GeneralizedLinearRegressor(family="binomial", formula=FORMULA, drop_first=True, gradient_tol=tol)
    return model.fit(table, context={"np": np})


def by_statsmodels(table):
    return smf.logit(FORMULA, table).fit(disp=0)


@job("logistic, text, gaps, interaction", "pandas", "Polars", "CSV file", "Parquet file")
def formula(rows, interface):
    table = customers(rows)
    complete = table.dropna()
    data, read = {
        "pandas": lambda: (table, lambda: table),
        "Polars": lambda: (pl.from_pandas(table), lambda: table),  # the peers are spared the conversion
        "CSV file": lambda: (path := written(rows, "csv"), partial(pd.read_csv, path, engine="pyarrow")),
        "Parquet file": lambda: (path := written(rows, "parquet"), partial(pd.read_parquet, path)),
    }[interface]()

    def objective(fit):
        p = np.asarray(fit.predict(complete, **{"context": {"np": np}} if hasattr(fit, "coef_") else {}))
        return -(xlogy(complete.lapsed, p) + xlogy(1 - complete.lapsed, 1 - p)).sum()

    peers = {"glum": by_tolerance(lambda tol: by_glum(read().dropna(), tol))}
    peers |= {"statsmodels": {"": lambda: by_statsmodels(read())}} if rows <= PEER_LIMIT else {}
    return Race(lambda: pf.glm(FORMULA, data, "bernoulli"), peers, objective)


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


@job("logistic, text, gaps, interaction", "command line")
def command(rows):
    path = written(rows, "csv")
    script = "import numpy as np, pandas as pd, statsmodels.formula.api as smf\n"
    script += f"print(smf.logit({FORMULA!r}, pd.read_csv({str(path)!r})).fit().summary())"
    ours = python("-m", "priorfit", "glm", path, FORMULA, "--family", "bernoulli")
    return untuned(ours, statsmodels=python("-c", script))


def weak_fit(rows):
    return pf.glm(FORMULA, customers(rows), "bernoulli", prior="weak")


@job("predict one row", "arrays", "scikit-learn", "pandas")
def predict_one(rows, interface):
    return predict(rows, interface, 1)


@job("predict every row", "arrays", "scikit-learn", "pandas", "Polars")
def predict(rows, interface, count=None):
    if interface in ("arrays", "scikit-learn"):
        X, y = drawn("bernoulli", rows)
        ours = Classifier(prior="weak").fit(X, y)
        call = ours.result_.predict if interface == "arrays" else ours.predict_proba
        peer = sk.LogisticRegression().fit(X[:10_000], y[:10_000])
        return untuned(partial(call, X[:count]), scikit_learn=partial(peer.predict_proba, X[:count]))
    sample, new = customers(rows)[:10_000].dropna(), customers(rows).dropna()[:count]
    ours = partial(weak_fit(rows).predict, new if interface == "pandas" else pl.from_pandas(new))
    glum = partial(by_glum(sample).predict, new, context={"np": np})
    return untuned(ours, glum=glum, statsmodels=partial(by_statsmodels(sample).predict, new))


def beside_statsmodels(ours, theirs, rows):
    """The fit is timed too, since the two divide the work differently."""
    table = customers(rows).dropna()
    return untuned(lambda: ours(pf.glm(FORMULA, table, "bernoulli")), statsmodels=lambda: theirs(table))


job("fit and summary", "pandas")(
    partial(beside_statsmodels, lambda fit: str(fit.summary()), lambda table: str(by_statsmodels(table).summary()))
)
job("fit and robust se", "pandas")(
    partial(
        beside_statsmodels,
        lambda fit: fit.robust_se(),
        lambda table: smf.logit(FORMULA, table).fit(disp=0, cov_type="HC1").bse,
    )
)


def after_a_fit(use, rows):
    return untuned(After(partial(weak_fit, rows), partial(use, rows=rows)))


for name, use in {
    "summary under a prior": lambda fit, rows: str(fit.summary()),
    "predict_interval": lambda fit, rows: fit.predict_interval(customers(rows)),
    "loo": lambda fit, rows: fit.loo().risk,
    "diagnose": lambda fit, rows: fit.diagnose().verdict,
    "sensitivity": lambda fit, rows: fit.sensitivity().table(),
    "report": lambda fit, rows: fit.report(Path(FOLDER.name) / "report.html"),
    "save": lambda fit, rows: fit.save(Path(FOLDER.name) / "model.json"),
}.items():
    job(name, "pandas")(partial(after_a_fit, use))


@job("load", "file")
def load(rows):
    weak_fit(rows).save(path := Path(FOLDER.name) / "model.json")
    return untuned(partial(pf.load, path))
