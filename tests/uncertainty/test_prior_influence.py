"""`sensitivity()` and `as_prior()`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression.builders import sample

import priorfit as pf

KNOWN = {"known": {"sigma": 0.2}}


def test_the_curve_is_the_fit_under_each_width():
    data = sample(rows=30)
    curve = pf.glm("y ~ x + z", data, prior=pf.Normal(0.1, 0.05)).sensitivity().curve.xs(5.0, level="width")
    wider = pf.glm("y ~ x + z", data, prior=pf.Normal(0.1, 0.25))
    assert_allclose(curve[["estimate", "lower", "upper"]], wider.table()[["estimate", "lower", "upper"]], rtol=1e-4)
    assert_allclose(curve["p_positive"], (wider.sample(20_000) > 0).mean(), atol=0.01)


def test_verdicts():
    data = sample(rows=200)
    prior = {"x": pf.Normal(0, 5), "z": pf.Normal(1, 0.2), "u": pf.Normal(0, 1), "flag": pf.Normal(0.02, 1e-5)}
    result = pf.glm("y ~ x + z + u + flag + g", data, prior=prior).sensitivity()
    table = result.table().rename(lambda name: name.partition("[")[0])
    assert table.loc["x", ["direction", "size"]].tolist() == ["data", "data"]
    assert table.loc["u", "direction"] == "unsettled"
    assert table.loc["flag", ["direction", "size"]].tolist() == ["prior", "prior"]
    assert table.index[table["conflict"]].tolist() == ["z"]
    assert "conflicts with the data on z" in repr(result)


def test_separation_settles_the_direction_and_not_the_size():
    data = {"x": np.repeat([0, 0, 1], [20, 6, 7]), "y": np.repeat([0, 1, 1], [20, 6, 7])}
    row = pf.glm("y ~ x", data, "bernoulli", prior=pf.Laplace(0, 3)).sensitivity().table().loc["x"]
    assert (row["direction"], row["size"], row["conflict"]) == ("data", "prior", False)


def test_sensitivity_needs_a_prior():
    with pytest.raises(pf.InputError, match="weak"):
        pf.glm("y ~ x", sample()).sensitivity()


@pytest.mark.parametrize("prior", [None, pf.Normal(0, 0.3)], ids=str)
@pytest.mark.parametrize("levels", ["abc", "abcd", "ac"])
def test_two_batches_equal_one_fit(prior, levels):
    first, second = sample(rows=40), sample(rows=40, seed=1).assign(g=np.resize(list(levels), 40))
    carried = pf.glm("y ~ x * g + z", first, prior=prior, **KNOWN).as_prior()
    fit = pf.glm("y ~ x * g + z", second, prior=carried, **KNOWN)
    whole = pf.glm("y ~ x * g + z", pd.concat([first, second]), prior=prior, **KNOWN)
    assert_allclose(fit.table(), whole.table().loc[fit.params.index], rtol=1e-6)


@pytest.mark.parametrize("levels", ["bc", "Aabc"])
def test_the_base_level_may_change(levels):
    first, second = sample(rows=40), sample(rows=40, seed=1).assign(g=np.resize(list(levels), 40))
    fit = pf.glm("y ~ x * g", second, prior=pf.glm("y ~ x * g", first, **KNOWN).as_prior(), **KNOWN)
    whole = pf.glm("y ~ x * g", pd.concat([first, second]), **KNOWN)
    assert_allclose(fit.predict_interval(second), whole.predict_interval(second), atol=1e-4)


def test_a_new_pooled_level_gets_the_learned_scale():
    earlier = pf.glm("y ~ x + pool(g)", sample("poisson"), "poisson")
    fit = pf.glm(
        "y ~ x + pool(g)", sample("poisson", seed=1).replace({"g": {"c": "d"}}), "poisson", prior=earlier.as_prior()
    )
    assert fit.prior["pool(g)[d]"] == earlier.prior["pool(g)[a]"]
    assert fit.se["x"] < 0.8 * earlier.se["x"]


def test_a_transform_that_would_change_its_meaning_is_refused():
    with pytest.raises(pf.InputError, match=r"scale\(x\)"):
        pf.glm("y ~ scale(x)", sample()).as_prior()


def test_arrays_in_three_batches():
    data, prior = sample(rows=30), pf.Normal(0, 0.3)
    x, y = data[["x", "z"]].to_numpy(), data.y.to_numpy()
    whole = pf.glm(x, y, prior=prior, **KNOWN)
    for rows in np.split(np.arange(30), 3):
        prior = (fit := pf.glm(x[rows], y[rows], prior=prior, **KNOWN)).as_prior()
    assert_allclose(fit.table(), whole.table())


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "ordinal"])
def test_a_prior_in_the_wrong_units_is_a_conflict(family):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 80))
    y = 2 * x + noise
    data = {"x": x * 1e-6, "z": z, "y": y if family == "gaussian" else 1 * (y > 0)}
    conflicts = pf.glm("y ~ x + z", data, family, prior=pf.Normal(0, 1)).sensitivity().table()["conflict"]
    assert list(conflicts.index[conflicts]) == ["x"]


def test_a_bound_that_the_data_stand_clear_of_does_not_decide_the_direction():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 40))
    fit = pf.glm("y ~ x + z", {"x": x, "z": z, "y": 2 * x + noise}, prior=pf.Normal(0, 5, lower=0), known={"sigma": 1})
    assert list(fit.sensitivity().table()["direction"][1:]) == ["data", "prior"]


def test_the_widest_priors_match_their_own_fits():
    generator = np.random.default_rng(3)
    x = generator.normal(size=(400, 2))
    y = generator.poisson(np.exp(0.3 * x[:, 0] - 1))
    curve = pf.glm(x, y, "poisson", prior=pf.Normal(0, 1)).sensitivity().curve
    for width in (5, 100):
        own = pf.glm(x, y, "poisson", prior=pf.Normal(0, width)).interval()
        errors = (curve.xs(width, level="width")[["lower", "upper"]] - own).abs().max(axis=1)
        assert (errors < 0.05 * (own["upper"] - own["lower"])).all()
