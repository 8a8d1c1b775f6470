"""Paths over the prior's scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from priors.optimality import assert_elastic_mode, correlated, response
from priors.test_classes import choices, grades
from priors.test_sparse_and_wide import words
from regression.builders import FAMILIES, sample
from sklearn.linear_model import lasso_path

import priorfit as pf

PATTERNS = {
    "lasso": (pf.Laplace, lambda s: pf.Laplace(0, s)),
    "ridge": (pf.Normal, lambda s: pf.Normal(0, s)),
    "net": (pf.Normal(0, 1) * pf.Laplace(0, 4), lambda s: pf.Normal(0, (s / 4) ** 0.5) * pf.Laplace(0, s)),
}


def data_for(family):
    return {"multinomial": choices, "ordinal": grades}.get(family, lambda: sample(family))()


@pytest.mark.parametrize("family", [*FAMILIES, "multinomial", "ordinal"])
@pytest.mark.parametrize("kind", PATTERNS)
def test_each_point_is_the_fit_at_its_scale(family, kind):
    data, (pattern, prior_at), scales = data_for(family), PATTERNS[kind], [0.3, 0.01, 2.0]
    path = pf.path("y ~ x + z + g", data, family, prior=pattern, scales=scales, weights="k")
    for row, scale in enumerate(scales):
        fit = pf.glm("y ~ x + z + g", data, family, prior=prior_at(scale), weights="k")
        assert_allclose(path.params.loc[scale], fit.params, atol=1e-5)
        assert_allclose(path.table().loc[scale], [fit.edf, fit.deviance], rtol=1e-5)
        assert_allclose(path[row].params, fit.params, atol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "gamma", "negative_binomial", "multinomial", "ordinal"])
@pytest.mark.parametrize("kind", PATTERNS)
def test_the_default_scales_run_from_the_null_fit_to_the_free_one(family, kind):
    data = data_for(family)
    path, free = pf.path("y ~ x + z + g", data, family, prior=PATTERNS[kind][0]), pf.glm("y ~ x + z + g", data, family)
    null = pf.glm("y ~ 1", data, family)
    assert len(path) == 100
    assert np.all(np.diff(path.scales) > 0)
    assert_allclose(path.edf.iloc[[0, -1]], [null.edf, free.edf], atol=0.05)
    assert path.edf.iloc[1] > null.edf
    assert_allclose(path.params.iloc[-1], free.params, atol=0.02)
    assert_allclose(path[40].params, path.params.iloc[40], atol=1e-5)


def test_an_unknown_sigma_is_held_near_its_true_value():
    rng = np.random.default_rng(0)
    x = correlated(rng, 300, 20)
    path = pf.path(x, x[:, :3] @ [10, -5, 2] + rng.normal(0, 0.5, 300))
    assert_allclose(path[0].aux["sigma"], 0.5, rtol=0.1)
    assert "sigma is held" in path.notes[0]


def test_a_wide_path_agrees_with_scikit_learn():
    rng = np.random.default_rng(1)
    x = correlated(rng, 60, 1200, 0.3)
    y = response(rng, "gaussian", x, 10)
    path = pf.path(x, y, known={"sigma": 1})
    peer = lasso_path(x - x.mean(0), y - y.mean(), alphas=1 / (60 * path.scales), tol=1e-12, max_iter=10**5)[1]
    assert_allclose(path.params.to_numpy()[:, 1:], peer.T, atol=1e-6)


@pytest.mark.parametrize("shape", ["dense", "sparse"])
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_every_point_of_a_screened_path_is_optimal(family, shape):
    rng = np.random.default_rng(2)
    x = correlated(rng, 100, 1500) if shape == "dense" else words(rng, 600, 3000)
    y = response(rng, family, x)
    path = pf.path(x, y, family)
    fit = path[0]
    for scale, coef in path.params.iloc[::3].iterrows():
        assert_elastic_mode(fit, x, y, laplace=scale, coef=coef.to_numpy(), atol=1e-3)
    assert path.edf.iloc[-1] > 20


def test_a_dict_says_which_terms_move():
    data = sample()
    path = pf.path("y ~ x + z + g", data, prior={"*": pf.Laplace, "x": None, "g": pf.Normal(0, 0.1)})
    assert path.params["z"].iloc[0] == 0
    assert path.params.drop(columns="z").iloc[0].all()
    assert path[50].prior["g[T.b]"] == pf.Normal(0, 0.1)
    assert_allclose(path[50].params, path.params.iloc[50], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": pf.Cauchy}, "A path's prior is"),
        ({"prior": "weak"}, "A path's prior is"),
        ({"prior": pf.Normal(0, "learn")}, "cannot be learned"),
        ({"prior": {"x": pf.Laplace, "z": "weak"}}, "stated scales"),
        ({"scales": [1, 0]}, "positive finite"),
        ({"wieghts": "k"}, "Did you mean 'weights'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.path("y ~ x + z", sample(), **options)


def test_scales_at_which_sigma_collapses_are_named():
    x = correlated(np.random.default_rng(3), 15, 40)
    with pytest.raises(pf.NoEstimateError, match="from a scale of 100 up"):
        pf.path(x, np.arange(15.0), scales=[0.01, 100])


@pytest.mark.parametrize("columns", [3, 40, 150])
@pytest.mark.parametrize("correlation", [0, 0.95])
def test_every_point_of_a_narrow_path_is_optimal(columns, correlation):
    generator = np.random.default_rng(columns)
    X = (1 - correlation) ** 0.5 * generator.normal(size=(120, columns)) + correlation * generator.normal(size=(120, 1))
    y = X[:, :3] @ [2, -2, 1] + generator.normal(size=120)
    path = pf.path(X, y, prior=pf.Laplace(0.1, 1), known={"sigma": 1})
    coef = path.params.to_numpy()
    residuals = y - coef[:, :1] - coef[:, 1:] @ X.T
    pull, away = residuals @ X * np.asarray(path.scales)[:, None], coef[:, 1:] - 0.1
    assert_allclose(pull[away != 0], np.sign(away[away != 0]), atol=1e-6)
    assert np.abs(pull).max() < 1 + 1e-6
    assert_allclose(path.deviance, np.square(residuals).sum(axis=1), rtol=1e-8)


def test_a_path_refuses_a_learned_scale_and_rows_that_have_changed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 4))
    y = x[:, 0] + rng.normal(size=len(x))
    with pytest.raises(pf.InputError, match="cannot be learned too"):
        pf.path(x, y, prior=pf.Laplace(0, "learn"))
    path = pf.path(x, y, scales=[1e-4, 1.0])
    assert path[1].params["x0"] == pytest.approx(1, abs=0.03)
    x[:, 0] *= 2
    for later in (path.table, lambda: path[0]):
        with pytest.raises(pf.InputError, match="has changed"):
            later()
