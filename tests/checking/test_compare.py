"""`pf.compare` on regressions."""

import numpy as np
import pytest
from regression.builders import sample

import priorfit as pf


def test_the_difference_is_paired():
    data = sample("poisson", rows=1500)
    fits = {terms: pf.glm(f"y ~ {terms}", data, "poisson") for terms in ("z", "x + z", "x + z + u")}
    table = pf.compare(fits)
    gaps = fits["z"].loo().pointwise["loglik"] - fits[table.index[0]].loo().pointwise["loglik"]
    assert table.loc["z", ["difference", "se", "aic"]].tolist() == pytest.approx(
        [gaps.sum(), gaps.std() * 1500**0.5, fits["z"].aic]
    )
    assert table["verdict"].tolist() == [
        "best, but not clearly",
        f"cannot be told apart from {table.index[0]}",
        "worse",
    ]
    assert table["loo"].to_numpy() == pytest.approx(-table["aic"].to_numpy() / 2, abs=1)


@pytest.mark.parametrize(("truth", "rival"), [("gamma", "gaussian"), ("negative_binomial", "poisson")])
def test_the_true_family_wins(truth, rival):
    data = sample(truth, rows=1500)
    table = pf.compare({family: pf.glm("y ~ x + z", data, family) for family in (rival, truth)})
    assert table["verdict"].to_dict() == {truth: "best", rival: "worse"}


def test_a_model_that_fits_its_own_rows_best_comes_last():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 35))
    y = x[:, 0] + rng.standard_normal(40)
    table = pf.compare({"all": pf.glm(x, y), "one": pf.glm(x[:, :1], y)})
    assert table["verdict"].to_dict() == {"one": "best", "all": "worse"}


def test_a_regression_on_nothing_scores_as_its_distribution():
    data = sample("poisson", rows=200)
    table = pf.compare({"glm": pf.glm("y ~ 1", data, "poisson"), "fit": pf.fit("poisson", data.y)})
    assert table["difference"].min() > -0.02


def test_evidence_is_shown_only_where_the_flat_priors_are_the_same():
    data, prior = sample(), pf.Normal(0, 1)
    fits = {"x": pf.glm("y ~ x", data, prior=prior), "both": pf.glm("y ~ x + z", data, prior=prior)}
    assert pf.compare(fits)["log_evidence"].to_dict() == {name: fit.log_evidence for name, fit in fits.items()}
    for options in ({}, {"prior": {"x": prior}}, {"prior": prior, "link": "log"}):
        assert pf.compare(fits | {"other": pf.glm("y ~ x + z", data, **options)})["log_evidence"].isna().all()


def test_quasi_fits_share_one_dispersion():
    data = sample("quasipoisson", rows=1500)
    small, large = (pf.glm(formula, data, "quasipoisson") for formula in ("y ~ 1", "y ~ x + z"))
    unit = min(small.aux["dispersion"], large.aux["dispersion"])
    table = pf.compare({"small": small, "large": large})
    assert table["difference"]["small"] == pytest.approx(750 * (large.loo().risk - small.loo().risk) / unit)
    with pytest.raises(pf.InputError, match="quasipoisson has no likelihood"):
        pf.compare({"quasi": large, "plain": pf.glm("y ~ x", data, "poisson")})


def test_different_rows_and_responses_are_refused():
    data = sample("gamma").assign(sparse=lambda d: d.x.where(d.index != 3))
    fit = pf.glm("y ~ x", data)
    for other, words in [
        (pf.glm("y ~ sparse", data), r"different rows \(300 and 299\)"),
        (pf.glm("y ~ x", data[::-1]), "different rows"),
        (pf.glm("y ~ x", data, weights="k"), "weights"),
        (pf.glm("np.log(y) ~ x", data), r"different responses \(y and np.log\(y\)\)"),
    ]:
        with pytest.raises(pf.InputError, match=words):
            pf.compare({"a": fit, "b": other})
    assert len(pf.compare({"a": pf.glm("y ~ sparse", data), "b": pf.glm("y ~ z", data.dropna())})) == 2


def test_different_rows_with_equal_responses_are_refused():
    data = sample("bernoulli").sort_values("y", ignore_index=True)
    data.loc[0, "x"] = data.loc[1, "z"] = np.nan
    with pytest.raises(pf.InputError, match="different rows"):
        pf.compare({name: pf.glm(f"y ~ {name}", data, "bernoulli") for name in "xz"})


@pytest.mark.parametrize(("family", "words"), [("poisson", "discrete"), ("tweedie", "gives a zero a probability")])
def test_probabilities_are_not_ranked_against_densities(family, words):
    data = sample(family)
    with pytest.raises(pf.InputError, match=words):
        pf.compare({name: pf.glm("y ~ x", data, name) for name in (family, "gaussian")})
