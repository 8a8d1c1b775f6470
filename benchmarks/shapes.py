"""The lasso, sparse matrices and many classes."""

import numpy as np
import skglm
from adelie_peer import adelie_peer
from glum import GeneralizedLinearRegressor
from harness import Race, workload
from regression import by_tolerance, coefficients, correlated_columns, logistic_objective
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.linear_model import Lasso, LogisticRegression

import priorfit as pf

TIGHTER = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)


def few_signals(generator, X, count, spread):
    eta = X[:, generator.choice(min(X.shape[1], 100 * count), count, replace=False)] @ generator.normal(size=count)
    return spread * (eta - eta.mean()) / eta.std()


def lasso_objective(X, y, family, rates):
    """The objective, averaged over the path. A result is a row of coefficients for each rate, or a call for them."""

    def objective(result):
        coef = np.atleast_2d(result() if callable(result) else result)
        if len(coef) < len(rates):
            return np.inf
        eta = coef[:, 0] + X @ coef[:, 1:].T
        loss = (eta - y[:, None]) ** 2 / 2 if family == "gaussian" else np.logaddexp(0, eta) - y[:, None] * eta
        return np.mean(loss.sum(axis=0) + rates * np.abs(coef[:, 1:]).sum(axis=1))

    return objective


def path_race(X, y, family):
    rates = np.abs(X.T @ (y - y.mean())).max() * np.geomspace(1, 0.01, 100)
    known = {"sigma": 1} if family == "gaussian" else None

    def ours():
        return pf.path(X, y, family, scales=1 / rates, known=known).params.to_numpy()

    return Race(ours, adelie_peer(X, y, family, rates / len(y)), lasso_objective(X, y, family, rates))


@workload("lasso", target=2)
def lasso(scale, seed):
    generator = np.random.default_rng(seed)
    X = correlated_columns(generator, int(1000 * scale), 20_000, 0.26)
    return path_race(X, few_signals(generator, X, 50, 3) + generator.normal(size=len(X)), "gaussian")


@workload("logistic-path", target=2)
def logistic_path(scale, seed):
    generator = np.random.default_rng(seed)
    X = correlated_columns(generator, int(1000 * scale), 5000, 0.26)
    return path_race(X, 1.0 * (generator.random(len(X)) < expit(few_signals(generator, X, 30, 3))), "bernoulli")


@workload("tall-lasso", target=2)
def tall_lasso(scale, seed):
    generator = np.random.default_rng(seed)
    X = correlated_columns(generator, int(200_000 * scale), 200)
    y = few_signals(generator, X, 40, 1) + generator.normal(size=len(X))
    rate = np.abs(X.T @ (y - y.mean())).max() / 100
    alpha = rate / len(y)

    def ours():
        return pf.glm(X, y, prior=pf.Laplace(0, 1 / rate), known={"sigma": 1}).params.to_numpy()

    def glum(tol):
        return coefficients(GeneralizedLinearRegressor(alpha=alpha, l1_ratio=1, gradient_tol=tol).fit(X, y))

    peers = {
        "scikit-learn": by_tolerance(
            lambda tol: coefficients(Lasso(alpha, precompute=True, tol=tol).fit(X, y)), TIGHTER
        ),
        "skglm": by_tolerance(lambda tol: coefficients(skglm.Lasso(alpha, tol=tol).fit(X, y)), TIGHTER),
        "glum": by_tolerance(glum),
        **adelie_peer(X, y, "gaussian", [alpha]),
    }
    return Race(ours, peers, lasso_objective(X, y, "gaussian", np.array([rate])))


def zipf_matrix(generator, rows, columns, entries=50):
    shares = 1 / np.arange(1, columns + 1)
    places = generator.choice(columns, rows * entries, p=shares / shares.sum()).astype(np.int32)
    starts = np.arange(0, len(places) + 1, entries, dtype=np.int32)
    X = sparse.csr_matrix((generator.uniform(0.5, 1.5, len(places)), places, starts), (rows, columns))
    X.sum_duplicates()
    return X


def sparse_logistic(generator, rows, columns):
    X = zipf_matrix(generator, rows, columns)
    eta = X @ (generator.normal(0, 0.5, columns) * (generator.random(columns) < 0.2))
    return X, 1.0 * (generator.random(rows) < expit(eta - eta.mean()))


@workload("sparse", target=4)
def sparse_ridge(scale, seed):
    X, y = sparse_logistic(np.random.default_rng(seed), int(200_000 * scale), 50_000)

    def ours():
        return pf.glm(X, y, "bernoulli", prior=pf.Normal(0, 1)).params.to_numpy()

    def scikit_learn(tol):
        return coefficients(LogisticRegression(solver="newton-cg", tol=tol).fit(X, y))

    return Race(ours, {"scikit-learn": by_tolerance(scikit_learn, TIGHTER[2:])}, logistic_objective(X, y, 1))


@workload("sparse-lasso", target=2)
def sparse_lasso(scale, seed):
    X, y = sparse_logistic(np.random.default_rng(seed), int(100_000 * scale), 50_000)
    rate, by_column = 4.0, X.tocsc()

    def ours():
        return pf.glm(X, y, "bernoulli", prior=pf.Laplace(0, 1 / rate)).params.to_numpy()

    def peer(tol):
        return coefficients(skglm.SparseLogisticRegression(rate / len(y), tol=tol, max_iter=200).fit(by_column, y))

    def liblinear(tol):
        options = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 100, "max_iter": 200}
        return coefficients(LogisticRegression(C=1 / rate, tol=tol, **options).fit(X, y))

    peers = {
        "skglm": by_tolerance(peer, TIGHTER[2:]),
        "scikit-learn": by_tolerance(liblinear, TIGHTER[:4]),
        **adelie_peer(X, y, "bernoulli", [rate / len(y)]),
    }
    return Race(ours, peers, lasso_objective(X, y, "bernoulli", np.array([rate])))


@workload("multinomial", target=2)
def multinomial(scale, seed):
    generator = np.random.default_rng(seed)
    X = correlated_columns(generator, int(50_000 * scale), 50)
    y = (X @ generator.normal(0, 0.3, (50, 10)) + generator.gumbel(size=(len(X), 10))).argmax(axis=1)

    def ours():
        differences = pf.glm(X, y, "multinomial", prior=pf.Normal(0, 1)).params.to_numpy().reshape(9, -1)
        return np.vstack([np.zeros(51), differences])

    def scikit_learn(solver):
        def fit(tol):
            model = LogisticRegression(solver=solver, tol=tol, max_iter=2000).fit(X, y)
            return np.column_stack([model.intercept_, model.coef_])

        return by_tolerance(fit, TIGHTER)

    def objective(coef):
        eta = coef[:, 0] + X @ coef[:, 1:].T
        return logsumexp(eta, axis=1).sum() - eta[np.arange(len(y)), y].sum() + 5 * coef[:, 1:].var(axis=0).sum()

    solvers = ("lbfgs", "newton-cg", "newton-cholesky")
    return Race(ours, {f"scikit-learn {solver}": scikit_learn(solver) for solver in solvers}, objective)
