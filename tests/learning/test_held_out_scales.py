"""Scales learned by cross-validation and by leave-one-out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from priors.optimality import assert_elastic_mode, correlated, response, with_ones
from priors.test_classes import choices, grades
from priors.test_sparse_and_wide import words
from regression.builders import FAMILIES, sample
from scipy import optimize
from sklearn.linear_model import Lasso

import priorfit as pf

LASSO = pf.Laplace(0, "learn")


def scales_of(fit):
    return np.array([prior.scale for prior in list(fit.prior.values())[1:]])


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_a_ridge_by_leave_one_out_finds_the_exact_optimum_in_any_units(unit):
    rng = np.random.default_rng(0)
    x = unit * correlated(rng, 25, 6)
    y = x[:, 0] / unit + 2 * rng.normal(size=25)

    def risk(log_penalty):
        a = with_ones(x)
        hat = a @ np.linalg.solve(a.T @ a + np.diag([0] + [np.exp(log_penalty) * unit**2] * 6), a.T)
        return np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2)

    best = optimize.minimize_scalar(risk, bounds=(-5, 10), options={"xatol": 1e-8})
    fit = pf.glm(x, y, prior=pf.Normal(0, pf.Learn(by="loo", standardize=False)))
    assert_allclose((fit.aux["sigma"] / fit.prior["x0"].scale / unit) ** 2, np.exp(best.x), rtol=1e-3)
    assert_allclose(fit.aux["sigma"] ** 2, fit.deviance / (25 - fit.edf))


def test_grouped_folds_standardise_and_transform_by_their_own_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(correlated(rng, 80, 5), columns=list("abcde")).assign(site=np.arange(80) % 4)
    data = data.assign(y=data.a - data.b + rng.normal(size=80), e=data.e * np.where(data.site == 0, 30, 1))

    def columns(rows, train):
        return np.column_stack([rows[list("abcd")], np.abs(rows.e - train.e.mean())])

    def risk(rate):
        total = 0
        for site in range(4):
            train, test = data[data.site != site], data[data.site == site]
            spread = columns(train, train).std(axis=0)
            peer = Lasso(rate / 60, tol=1e-12).fit(columns(train, train) / spread, train.y)
            total += np.sum((test.y - peer.predict(columns(test, train) / spread)) ** 2)
        return total

    prior = pf.Laplace(0, pf.Learn(by="cv", folds=4, groups="site"))
    fit = pf.glm("y ~ a + b + c + d + np.abs(e - e.mean())", data, prior=prior, known={"sigma": 1})
    rate = 1 / (fit.prior["a"].scale * data.a.std(ddof=0))
    step = 10_000 ** (1 / 39)
    assert risk(rate) == min(risk(rate * step**k) for k in range(-6, 7))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("by", ["cv", "loo"])
def test_a_learned_lasso_is_the_mode_under_the_prior_that_it_reports(family, by):
    rng = np.random.default_rng(2)
    x = correlated(rng, 150, 12) * np.geomspace(0.1, 100, 12)
    y = response(rng, family, x / x.std(axis=0), 2)
    fit = pf.glm(x, y, family, prior=pf.Laplace(0, pf.Learn(by=by)))
    assert_elastic_mode(fit, x, y, laplace=scales_of(fit))
    assert_allclose(scales_of(fit) * x.std(axis=0), scales_of(fit)[0] * x[:, 0].std())
    assert fit.params[["x0", "x1"]].any()
    assert "learn" in fit.summary()


@pytest.mark.parametrize("shape", ["dense", "sparse"])
def test_wide_data_gives_a_sparse_model_that_predicts(shape):
    rng = np.random.default_rng(3)
    x = correlated(rng, 300, 500, 0.2) if shape == "dense" else words(rng, 300, 500)
    y = x[:, :3] @ [2, -2, 1.5] + rng.normal(size=300)
    fit = pf.glm(x[:150], y[:150], prior=LASSO)
    assert fit.edf < 50
    assert np.mean((y[150:] - fit.predict(x[150:])) ** 2) < 1.6


def test_the_result_ignores_units_and_follows_the_seed():
    data = sample(rows=60)
    fit = pf.glm("y ~ x * z + u + g", data, prior=LASSO)
    moved = data.assign(y=1e6 * data.y + 5, z=1000 + data.z / 7, u=data.u * 1e-5)
    assert_allclose(pf.glm("y ~ x * z + u + g", moved, prior=LASSO).predict(), 1e6 * fit.predict() + 5, rtol=1e-6)
    priors = [pf.Normal(0, pf.Learn(by="cv", folds=3, seed=seed)) for seed in (1, 1, 2)]
    first, again, other = (pf.glm("y ~ x + z + u", data, prior=prior).edf for prior in priors)
    assert first == again != other


@pytest.mark.parametrize(("family", "make"), [("multinomial", choices), ("ordinal", grades)])
def test_classes(family, make):
    data = make()
    fit = pf.glm("y ~ scale(x) + z + u + g", data, family, prior=LASSO)
    free = pf.glm("y ~ scale(x) + z + u + g", data, family)
    assert free.deviance < fit.deviance < free.deviance + 2 * free.edf


def test_a_lasso_beside_a_pooled_factor_can_be_checked():
    data = sample("poisson").assign(site=lambda d: d.index % 12)
    fit = pf.glm("y ~ x + z + u + pool(site)", data, "poisson", prior=LASSO)
    assert isinstance(fit.prior["x"], pf.Laplace)
    assert isinstance(fit.prior["pool(site)[3]"], pf.Normal)
    assert fit.diagnose().loo_risk > fit.deviance / fit.n


def test_noise_gives_the_null_model_with_a_note():
    x = np.tile([[1.0, 1], [1, -1], [-1, 1], [-1, -1]], (10, 1))
    fit = pf.glm(x, x[:, 0] * x[:, 1] + 0.01 * x[:, 0], prior=LASSO)
    assert fit.edf == 1
    assert any("no effect" in note for note in fit.notes)


def test_a_laplace_prior_has_no_evidence():
    with pytest.raises(pf.InputError, match="cv"):
        pf.glm("y ~ x", sample(), prior=pf.Laplace(0, pf.Learn(by="evidence")))
