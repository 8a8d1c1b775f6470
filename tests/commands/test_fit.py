"""`priorfit fit`."""

import json
import math

import pytest
from scipy import stats

import priorfit as pf
from priorfit.cli import main

HOURS, RUNNING = [12, 30, 41, 58, 75, 90], [0, 0, 1, 0, 0, 1]


@pytest.fixture
def run(tmp_path, capsys):
    path = tmp_path / "pumps.csv"
    rows = zip(HOURS, RUNNING, "aabbbb", strict=True)
    path.write_text("hours,running,site\n" + "".join(f"{h},{r},{s}\n" for h, r, s in rows))

    def run(*arguments, status=0):
        assert main(["fit", str(path), *arguments]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


def test_options_reach_the_fit(run):
    arguments = ["hours", "-d", "weibull", "--censored", "running", "--prior", "shape=lognormal(0.7, 0.5)"]
    arguments += ["--truncated-below", "5", "--quantile", "0.1"]
    fit = pf.fit("weibull", HOURS, censored=RUNNING, prior={"shape": pf.LogNormal(0.7, 0.5)}, truncated=(5, None))
    result = run(*arguments, "--json")
    assert (result["params"], result["se"]) == (pytest.approx(dict(fit.params)), pytest.approx(dict(fit.se)))
    assert result["quantiles"] == {
        "0.1": pytest.approx({"estimate": fit.quantile(0.1), **fit.quantile_interval(0.1).iloc[0]})
    }
    assert run(*arguments).startswith(fit.summary() + "\n\nQuantiles")


def test_groups(run):
    result = run("running", "-d", "bernoulli", "--by", "site", "--prior", "beta(2, 2)", "--json")
    assert result["params"] == {"p": {"a": 0.25, "b": 0.5}}
    assert result["posterior"] == {"a": "Beta(2, 4)", "b": "Beta(4, 4)"}
    assert result["lower"]["p"]["b"] == pytest.approx(1 - result["upper"]["p"]["b"])


def test_groups_are_pooled(run):
    arguments = ["hours", "-d", "exponential", "--censored", "running", "--by", "site", "--prior", "learn"]
    table = pf.fit("exponential", HOURS, censored=RUNNING, by=list("aabbbb"), prior="learn").table()
    assert run(*arguments, "--json")["shrinkage"] == pytest.approx(dict(table["shrinkage"]))
    assert all(words in run(*arguments, "--quantile", "0.5") for words in ("learned from the groups", "50%, b"))


def test_levels_are_spelled_as_in_the_file(run):
    result = run("running", "-d", "categorical", "--levels", "0,1,2", "--json")
    assert result["params"] == pytest.approx({"0": 2 / 3, "1": 1 / 3, "2": 0})


def test_several_distributions_are_ranked(run):
    arguments = ["hours", "-d", "gamma", "-d", "scipy.stats.rayleigh"]
    assert "cannot be told apart" in run(*arguments)
    assert run(*arguments, "--json")["gamma"]["aic"] == pytest.approx(pf.fit("gamma", HOURS).aic)


def test_errors_are_one_line(run):
    assert "'hours'" in run("hour", status=1)
    assert "running must be greater than 0, but line 2 of" in run("running", "-d", "gamma", status=1)


def test_a_saved_fit_is_the_next_prior(run, tmp_path):
    run("running", "-d", "bernoulli", "--prior", "beta(1, 1)", "--save", model := str(tmp_path / "model.json"))
    result = run("running", "-d", "bernoulli", "--prior-from", model, "--level", "0.5", "--loo", "--json")
    assert result["posterior"] == "Beta(5, 9)"
    assert result["upper"]["p"] == pytest.approx(stats.beta(5, 9).ppf(0.75))
    assert result["loo"]["loglik"] == pytest.approx(2 * math.log(3 / 11) + 4 * math.log(7 / 11))
