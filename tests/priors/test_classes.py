"""Multinomial and ordinal models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from priors.optimality import correlated, with_ones
from regression.builders import LINKS, blamed, dense, predictors
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import priorfit as pf

FORMULA = "y ~ x * z + g"


def choices(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    data = predictors(rng, rows)
    utility = np.outer(data.x, [0, 1, -1, 0.5]) + np.outer(data.z - 3, [1, 0, 0, -1]) + rng.gumbel(size=(rows, 4))
    return data.assign(y=np.array(["bus", "car", "cycle", "walk"])[utility.argmax(axis=1)])


def grades(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    data = predictors(rng, rows)
    latent = data.x - 0.7 * (data.z - 3) + 0.5 * (data.g == "b") + rng.logistic(size=rows)
    return data.assign(y=pd.cut(latent, [-np.inf, -1, 0.3, 1.5, np.inf], labels=["poor", "fair", "good", "best"]))


def classified(rng, x, classes):
    return (x[:, :5] @ rng.normal(size=(5, classes)) + rng.gumbel(size=(x.shape[0], classes))).argmax(axis=1)


def test_multinomial_agrees_with_statsmodels():
    data = choices()
    fit, x = pf.glm(FORMULA, data, "multinomial"), dense(FORMULA, data)
    model = sm.MNLogit(data.y.astype("category").cat.codes, x)
    peer = model.fit(disp=0, tol=1e-12)
    assert list(fit.params.index) == [f"{label}:{name}" for label in ("car", "cycle", "walk") for name in x]
    assert fit.classes == ("bus", "car", "cycle", "walk")
    assert_allclose(fit.params, peer.params.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose(fit.se, peer.bse.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose([fit.loglik, fit.aic, fit.null_deviance], [peer.llf, peer.aic, -2 * peer.llnull], rtol=1e-7)
    assert_allclose(fit.predict(data), peer.predict(), atol=1e-7)
    robust = model.fit(disp=0, tol=1e-12, cov_type="HC0").bse
    assert_allclose(fit.robust_se("HC0"), robust.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose(fit.robust_se("HC0", cluster=np.arange(400)), fit.robust_se("HC0"))


@pytest.mark.parametrize(("rows", "columns", "kind"), [(200, 6, "dense"), (100, 600, "dense"), (900, 700, "sparse")])
def test_a_normal_prior_agrees_with_scikit_learn(rows, columns, kind):
    rng = np.random.default_rng(1)
    x = (
        correlated(rng, rows, columns)
        if kind == "dense"
        else sparse.random_array((rows, columns), density=0.02, rng=rng)
    )
    y = classified(rng, x.tocsr() if kind == "sparse" else x, 3)
    fit = pf.glm(x, y, "multinomial", prior=pf.Normal(0, 0.5))
    peer = LogisticRegression(C=0.25, solver="newton-cg", tol=1e-10).fit(x, y)
    own = np.column_stack([peer.intercept_, peer.coef_])
    assert_allclose(fit.params, (own[1:] - own[0]).ravel(), atol=1e-5)
    assert_allclose(fit.predict(x), peer.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize(("rows", "columns", "kind"), [(150, 6, "dense"), (80, 200, "dense"), (1500, 400, "sparse")])
def test_a_multinomial_lasso_meets_its_optimality_conditions(rows, columns, kind):
    rng = np.random.default_rng(2)
    x = (
        correlated(rng, rows, columns)
        if kind == "dense"
        else sparse.random_array((rows, columns), density=0.03, rng=rng).tocsr()
    )
    y = classified(rng, x, 3)
    fit = pf.glm(x, y, "multinomial", prior=pf.Laplace(0, 1))
    pull = with_ones(x).T @ (np.eye(3)[y] - fit.predict())
    own = np.column_stack([np.zeros(columns + 1), fit.params.to_numpy().reshape(2, -1).T])[1:]
    own -= np.median(own, axis=1, keepdims=True)  # of all shifts, the one that the prior likes best
    assert_allclose(pull[0], 0, atol=1e-5)
    assert np.abs(pull[1:]).max() <= 1 + 1e-5
    assert_allclose(pull[1:][own != 0], np.sign(own[own != 0]), atol=1e-5)


@pytest.mark.parametrize(
    "prior",
    [
        None,
        "weak",
        "learn",
        pf.Normal(0, 0.3),
        pf.Laplace(0, 0.2),
        pf.Cauchy(0, 1),
        pf.Jeffreys(),
        {"g": pf.Normal(0, [1, 2])},
    ],
    ids=str,
)
def test_predictions_do_not_depend_on_which_class_is_first(prior):
    data = choices(150)
    fit = pf.glm(FORMULA, data, "multinomial", prior=prior)
    turned = data.assign(y=pd.Categorical(data.y, ["walk", "car", "bus", "cycle"]))
    other = pf.glm(FORMULA, turned, "multinomial", prior=prior)
    assert_allclose(other.predict(data)[:, [2, 1, 3, 0]], fit.predict(data), atol=1e-6)
    assert_allclose(other.edf, fit.edf, rtol=1e-5)


@pytest.mark.parametrize("prior", [None, pf.Jeffreys()], ids=str)
@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_classes_are_a_logistic_regression(family, prior):
    data = choices(80).assign(y=lambda d: 1 * (d.y == "car"))
    fit, logistic = pf.glm(FORMULA, data, family, prior=prior), pf.glm(FORMULA, data, "bernoulli", prior=prior)
    assert_allclose(fit.predict(data)[:, 1], logistic.predict(data), atol=1e-7)
    assert_allclose(np.sort(fit.se), np.sort(logistic.se), rtol=1e-6)


def test_multinomial_firth_adds_a_half_to_each_cell():
    data = {"y": list("abcab"), "g": list("pppqq"), "w": [4, 2, 1, 3, 5]}
    fit = pf.glm("y ~ g", data, "multinomial", weights="w", prior=pf.Jeffreys())
    assert_allclose(fit.predict({"g": ["q"]})[0], np.array([3.5, 5.5, 0.5]) / 9.5, rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("scale", [np.inf, 0.3])
def test_ordinal_minimises_its_written_out_objective(link, scale):
    data = grades().assign(w=lambda d: 1 + d.flag)
    x, level = dense(FORMULA, data).to_numpy()[:, 1:], data.y.cat.codes.to_numpy()

    def chances(b):
        below = LINKS[link][0](b[-3:] - (x @ b[:-3] + 0.1 * data.u.to_numpy())[:, None])
        return np.diff(below, prepend=0, append=1)

    def objective(b):
        return -data.w @ np.log(chances(b)[np.arange(len(x)), level]) + np.sum((b[:-3] / scale) ** 2) / 2

    prior = pf.Normal(0, scale) if scale < np.inf else None
    fit = pf.glm(FORMULA, data, "ordinal", link=link, prior=prior, weights="w", offset=0.1 * data.u)
    coef = fit.params.to_numpy()
    assert list(fit.params.index[-3:]) == ["poor|fair", "fair|good", "good|best"]
    assert_allclose(approx_fprime(coef, objective, centered=True) * fit.se, 0, atol=1e-5)
    assert_allclose(fit.se, np.sqrt(np.linalg.inv(approx_hess(coef, objective)).diagonal()), rtol=1e-3)
    assert_allclose(fit.predict(), chances(coef), atol=1e-12)


def test_an_ordinal_lasso_agrees_with_a_general_optimiser():
    data = grades()
    x, level = data[["x", "z", "u"]].to_numpy(), data.y.cat.codes.to_numpy()

    def objective(b):
        below = special.expit(b[6:] - (x @ (b[:3] - b[3:6]))[:, None])
        return -np.log(np.diff(below, prepend=0, append=1)[np.arange(300), level]).sum() + b[:6].sum() / 0.04

    with np.errstate(all="ignore"):
        found = optimize.minimize(
            objective, [0] * 6 + [-1, 0, 1], method="SLSQP", bounds=[(0, 5)] * 6 + [(-9, 9)] * 3, tol=1e-13
        ).x
    fit = pf.glm("y ~ x + z + u", data, "ordinal", prior=pf.Laplace(0, 0.04))
    assert_allclose(fit.params, np.append(found[:3] - found[3:6], found[6:]), atol=1e-4)
    assert fit.params["u"] == 0


def test_an_ordinal_response_needs_a_declared_order():
    data = grades()
    text = data.assign(y=data.y.astype(str))
    with pytest.raises(pf.InputError, match="declared order"):
        pf.glm("y ~ x", text, "ordinal")
    declared = pf.glm("C(y, levels=['poor', 'fair', 'good', 'best']) ~ x", text, "ordinal")
    assert_allclose(declared.params, pf.glm("y ~ x", data, "ordinal").params)
    assert_allclose(declared.params, pf.glm("y ~ x", data.assign(y=data.y.cat.codes * 5), "ordinal").params)
    with pytest.raises(pf.InputError, match="'best'"):
        pf.glm("C(y, levels=['poor', 'fair', 'good']) ~ x", text, "ordinal")


def test_a_class_with_no_rows_is_left_out_with_a_note():
    data = grades()
    fit = pf.glm("y ~ x", data[data.y != "fair"], "ordinal")
    assert fit.classes == ("poor", "good", "best")
    assert "'fair'" in fit.notes[0]


def test_separation_and_collinearity_name_their_columns():
    data = choices()
    assert blamed("y ~ x + g", data[(data.g != "c") | (data.y != "car")], "multinomial") == {"car:g[T.c]"}
    assert blamed("y ~ x + z + w", data.assign(w=2 * data.x), "multinomial") == {"x", "w"}
    data = grades()
    assert blamed("y ~ x + g", data[(data.g != "c") | (data.y == "best")], "ordinal") == {"g[T.c]"}
    assert blamed("y ~ z + x", data.assign(y=pd.qcut(data.x, 3)), "ordinal") == {"x"}


@pytest.mark.parametrize(("family", "make"), [("multinomial", choices), ("ordinal", grades)])
def test_many_rows_with_factors_equal_their_weighted_summary(family, make):
    data = make(60_000).assign(x=lambda d: d.x.round(1), site=lambda d: (d.u * 8).astype(int).clip(10, 60).astype(str))
    counts = data.groupby(["x", "g", "site", "y"], observed=True).size().rename("w").reset_index()
    fit = pf.glm("y ~ x + g + site", data, family, prior=pf.Normal(0, 1))
    other = pf.glm("y ~ x + g + site", counts, family, prior=pf.Normal(0, 1), weights="w")
    assert_allclose(fit.params, other.params, atol=1e-6)
    assert_allclose(fit.se, other.se, rtol=1e-6)


def test_a_missing_value_gives_a_row_of_nan_and_options_without_meaning_are_refused():
    data = choices()
    fit = pf.glm("y ~ x", data, "multinomial")
    assert np.isnan(fit.predict({"x": [0.1, np.nan]})).tolist() == [[False] * 4, [True] * 4]
    assert fit.predict({"x": [np.nan]}).shape == (1, 4)
    with pytest.raises(pf.InputError, match="exposure has no meaning"):
        pf.glm("y ~ x", data, "multinomial", exposure="u")


def is_separated(x, y, family):
    """Tell by one linear program whether some direction makes no row less likely, and some row likelier."""
    count, units, rows = y.max() + 1, np.eye(y.max() + 1), []
    for row, own in zip(x, y, strict=True):
        if family == "multinomial":
            rows += [np.kron(units[own] - units[other], [1, *row]) for other in range(count) if other != own]
        else:
            rows += [np.append(-row, units[own])] * int(own < count - 1) + [np.append(row, -units[own - 1])] * int(
                own > 0
            )
    rows = np.array(rows)
    return optimize.linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun < -1e-6


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_classes_are_refused_just_when_a_linear_program_finds_a_ray(family):
    outcomes = set()
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(40, [2, 6][seed % 2])).round(seed % 3)
        signal = x @ rng.normal(size=(x.shape[1], 5)) * [0.5, 20][seed // 6] + rng.gumbel(size=(40, 5))
        y = signal.argmax(axis=1) if family == "multinomial" else np.digitize(signal[:, 0], [-1, 0, 2])
        y = np.unique(y, return_inverse=True)[1]
        outcomes.add(separated := is_separated(x, y, family))
        given = sparse.csr_array(x) if seed % 4 == 3 else 1e6 * x + 100
        if separated:
            named = {int(name.partition("x")[2]) for name in blamed(given, y, family)}
            assert is_separated(x[:, sorted(named)], y, family)
        else:
            assert np.isfinite(pf.glm(given, y, family).se).all()
    assert outcomes == {True, False}


def test_many_classes_that_one_column_sorts_blame_only_that_column():
    x = np.random.default_rng(1).normal(size=(120, 3))
    names = blamed(x, x[:, 0].argsort().argsort() // 10, "multinomial")
    assert {name.partition(":")[2] for name in names} == {"x0"}
