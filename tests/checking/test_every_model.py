"""Leave-one-out and the verdict under every kind of prior, design and response."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import priorfit as pf
from priorfit.checking import variances

SIGMA = {"sigma": 1}


def problem(family, rows, columns, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    return x, response(rng, family, strength * (x[:, 0] - 0.5 * x[:, 1]))


def response(rng, family, signal):
    if family == "gaussian":
        return signal + rng.standard_normal(len(signal))
    if family == "multinomial":
        return (np.outer(signal, [0, 1, -0.5]) + rng.gumbel(size=(len(signal), 3))).argmax(axis=1)
    return np.digitize(signal + rng.logistic(size=len(signal)), [0] if family == "bernoulli" else [-1, 0, 1])


def refitted(x, y, family, rows, **options):
    """Each row's mean, or the probability of its own class, by a fit to the others."""
    predictions = []
    for row in rows:
        others = np.arange(len(y)) != row
        mean = pf.glm(x[others], y[others], family, **options).predict(x[[row]])[0]
        predictions.append(mean[y[row]] if np.ndim(mean) else mean)
    return np.array(predictions)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "multinomial", "ordinal"])
@pytest.mark.parametrize(
    "prior",
    [
        None,
        pf.Normal(0, 0.5),
        pf.Laplace(0, 0.15),
        pf.Normal(0, 1) * pf.Laplace(0, 0.2),
        pf.StudentT(4, 0, 0.5),
        pf.Normal(0, 1, lower=0),
        pf.Jeffreys(),
    ],
    ids=repr,
)
def test_priors_and_classes_agree_with_refits(family, prior):
    (x, y), options = problem(family, 70, 4), {"prior": prior, "known": SIGMA if family == "gaussian" else None}
    fit = pf.glm(x, y, family, **options)
    table = fit.loo().pointwise
    rows = table[table["method"] != "refit"]["deviance"].nlargest(4).index.union(range(4))
    assert_allclose(table["prediction"][rows], refitted(x, y, family, rows, **options), atol=0.01)
    assert fit.diagnose().loo_risk > fit.diagnose().train_risk


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_one_step_is_accurate_with_several_predictors(family):
    x, y = problem(family, 1500, 3)
    fit, rows = pf.glm(x, y, family), range(5)
    table, expected = fit.loo().pointwise, refitted(x, y, family, rows)
    assert set(table["method"][rows]) == {"one step"}
    assert (abs(table["prediction"][rows] - expected) < 0.02 * abs(fit.predict(x)[rows, y[rows]] - expected)).all()


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_verdicts_on_classes(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.standard_normal((800, 3)), columns=[*"abc"])
    fits = {
        truth: pf.glm("y ~ a + b + c", data.assign(y=response(rng, family, data.eval(truth).to_numpy())), family)
        for truth in ("a - b", "a + b * c", "a + b * b - 1")
    }
    assert fits["a - b"].diagnose().verdict == "good"
    assert "interaction of b and c predicts held-out rows clearly" in fits["a + b * c"].diagnose().reason
    assert "curve in b predicts held-out rows clearly" in fits["a + b * b - 1"].diagnose().reason
    assert pf.glm(*problem(family, 150, 30, strength=0.3), family).diagnose().verdict == "overfit"


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_an_outlier_does_not_set_the_scale_for_classes(family):
    x, y = problem(family, 40, 3)
    x[5, 0] = 60
    row = pf.glm(x, y, family, prior="weak").loo().pointwise.loc[5]
    assert row["prediction"] == pytest.approx(refitted(x, y, family, [5], prior="weak")[0], rel=1e-5)


def test_an_ordinal_model_is_compared_with_a_multinomial_one():
    x, y = problem("multinomial", 600, 3)
    assert (
        pf.compare({name: pf.glm(x, y, name) for name in ("ordinal", "multinomial")})["verdict"]["ordinal"] == "worse"
    )


@pytest.mark.parametrize(("scale", "verdict"), [(1e-3, "underfit"), (0.07, "good"), (3, "overfit")])
def test_verdicts_along_the_lasso(scale, verdict):
    x, y = problem("gaussian", 100, 60)
    assert pf.glm(x, y, prior=pf.Laplace(0, scale), known=SIGMA).diagnose().verdict == verdict


def test_a_few_strong_columns_among_idle_ones_overfit():
    diagnosis = pf.glm(*problem("gaussian", 200, 50, strength=20)).diagnose()
    assert diagnosis.verdict == "overfit"
    assert "Laplace" in diagnosis.reason


@pytest.mark.parametrize("sigma", [1, 1e-6])
def test_wide_data_are_exact_even_where_the_fit_is(sigma):
    (x, y), options = problem("gaussian", 40, 400), {"prior": pf.Normal(0, 0.1), "known": {"sigma": sigma}}
    table = pf.glm(x, y, **options).loo().pointwise
    assert set(table["method"]) == {"exact"}
    assert_allclose(
        table["prediction"][:5], refitted(x, y, "gaussian", range(5), **options), atol=1e-3 if sigma < 1 else 1e-8
    )


def sparse_problem(family, rows, columns, entries):
    rng = np.random.default_rng(0)
    x = sparse.random_array((rows, columns), density=entries / columns, rng=rng, format="csr")
    return x, response(rng, family, x @ rng.standard_normal(columns))


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "multinomial"])
def test_sparse_is_as_dense(family):
    x, y = sparse_problem(family, 400, 30, 4)
    one, other = (pf.glm(form, y, family, prior=pf.Normal(0, 0.1)).diagnose() for form in (x, x.toarray()))
    assert (one.verdict, one.loo_risk) == (other.verdict, pytest.approx(other.loo_risk, rel=1e-4))


def test_entries_of_the_inverse_give_the_same_leverages(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.integers(size, size=3000).astype(str) for name, size in (("g", 90), ("h", 250))})
    data["x"], data["y"] = rng.standard_normal((2, 3000))
    expected = pf.glm("y ~ x * g + h", data, prior=pf.Normal(0, 1)).loo().pointwise["leverage"]
    monkeypatch.setattr(variances, "_COMPILE_FROM", 0)
    assert_allclose(pf.glm("y ~ x * g + h", data, prior=pf.Normal(0, 1)).loo().pointwise["leverage"], expected)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "multinomial"])
def test_probes_give_the_risk_of_exact_leverages(family, monkeypatch):
    x, y = sparse_problem(family, 1000, 300, 8)
    options = {"prior": pf.Normal(0, 1), "known": SIGMA if family == "gaussian" else None}
    exact = pf.glm(x, y, family, **options)
    expected = exact.loo().risk
    monkeypatch.setattr(variances, "is_probed", lambda mode, factor: True)
    assert pf.glm(x, y, family, **options).loo().risk == pytest.approx(
        expected, abs=0.1 * (expected - exact.deviance / 1000)
    )
