"""`priorfit glm`."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from regression.builders import sample

import priorfit as pf
from priorfit.cli import main
from priorfit.cli.wording import in_shell_words

DATA = sample("poisson", rows=80)


@pytest.fixture
def path(tmp_path):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    return path


@pytest.fixture
def run(path, capsys):
    def run(*arguments, file=path, status=0):
        assert main(["glm", str(file), *arguments]) == status
        printed = capsys.readouterr()
        if status:
            assert (printed.out, printed.err.count("\n")) == ("", 1)
            return printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return run


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ([], {}),
        (["--family", "poisson", "--exposure", "u"], {"family": "poisson", "exposure": "u"}),
        (["--family", "quasipoisson", "--link", "sqrt"], {"family": "quasipoisson", "link": "sqrt"}),
        (["--family", "binomial", "--trials", "9"], {"family": "binomial", "trials": 9}),
        (["--weights", "k", "--precision", "u", "--offset", "z"], {"weights": "k", "precision": "u", "offset": "z"}),
        (["--prior", "weak"], {"prior": "weak"}),
        (["--prior", "Normal(0, 2)", "--known", "sigma=3"], {"prior": pf.Normal(0, 2), "known": {"sigma": 3}}),
        (["--prior", "x=normal(-0.5, 1e-1)", "--prior", "weak"], {"prior": {"x": pf.Normal(-0.5, 0.1), "*": "weak"}}),
        (["--prior", "g[T.b] = normal(1, scale=2)"], {"prior": {"g[T.b]": pf.Normal(1, 2)}}),
        (["--prior", "g=normal([1, 2], 0.5)"], {"prior": {"g": pf.Normal([1, 2], 0.5)}}),
    ],
)
def test_json_holds_the_fit_that_python_gives(arguments, options, run):
    printed, fit = run("y ~ x + g", *arguments, "--json"), pf.glm("y ~ x + g", DATA, **options)
    assert printed["params"] == pytest.approx(fit.params.to_dict())
    assert printed["se"] == pytest.approx(fit.se.to_dict())
    assert printed["aux"] == pytest.approx(fit.aux)
    assert (printed["family"], printed["link"], printed["n"]) == (fit.family, fit.link, fit.n)
    assert printed["loglik"] == (None if np.isnan(fit.loglik) else pytest.approx(fit.loglik))


def test_a_prior_may_name_a_term_that_holds_an_equals_sign(run):
    printed = run("y ~ bs(x, df=4)", "--prior", "bs(x, df=4)=normal(0, 2)", "--json")
    assert printed["prior"]["bs(x, df=4)[1]"] == "Normal(0, 2)"


def test_the_summary_is_that_of_python(run):
    expected = pf.glm("y ~ x + g", DATA, "poisson").summary(exp=True)
    assert run("y ~ x + g", "--family", "poisson", "--exp") == f"{expected}\n"


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x;y\n0;0,5\n1;2\n2;2,5\n")))
    assert run("y ~ x", "--json", file="-")["params"] == pytest.approx({"Intercept": 2 / 3, "x": 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["y ~ flg"], "Did you mean 'flag'"),
        (["y + x"], "response ~ terms"),
        (["y ~ x", "--family", "normal"], "Did you mean 'gaussian'"),
        (["y ~ x", "--prior", "norml(0, 1)"], "Did you mean 'normal'"),
        (["y ~ x", "--prior", "normal(0, -1)"], "must be a positive"),
        (["y ~ x", "--prior", "normal(0, 1"], "--prior cannot read"),
        (["y ~ x", "--prior", "x=weak", "--prior", "x=flat"], "twice for x"),
        (["y ~ x", "--known", "sigma"], "--known cannot read"),
        (["y ~ x + I(2 * x)"], "--prior weak"),
        (["k ~ x", "--family", "binomial"], "give --trials,"),
        (["y ~ z", "--weights", "x"], f"line {np.argmax(DATA.x < 0) + 2} of"),
    ],
)
def test_an_error_is_one_line(arguments, message, run):
    assert message in run(*arguments, status=1)


def test_a_mistake_in_the_command_has_its_own_status(run):
    assert "--family" in run("y ~ x", "--famly", "poisson", status=2)
    assert "FORMULA" in run(status=2)


def test_the_option_that_an_error_names_settles_it(run, path):
    path.write_text("x,y\ncm,kg\n1,2\n2,<5\n3,4\n4,7\n")
    assert "--skip-rows 2." in run("y ~ x", status=1)
    assert "--missing '<5'" in run("y ~ x", "--skip-rows", "2", status=1)
    assert run("y ~ x", "--skip-rows", "2", "--missing", "<5", "--json")["n"] == 3


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("Pass keep_totals=True or text='a b'.", "Pass --keep-totals or --text 'a b'."),
        ('Set known={"power": ...}.', "Set --known power=...."),
        ('Use prior={"Intercept": pf.Normal(0, 5)}.', "Use --prior 'Intercept=Normal(0, 5)'."),
        ("C(g, levels=['a']) and bs(x, df=4)", "C(g, levels=['a']) and bs(x, df=4)"),
    ],
)
def test_arguments_become_options(python, shell):
    assert in_shell_words(python) == shell


def test_the_process_exits_with_the_status(tmp_path):
    command = [sys.executable, "-m", "priorfit", "glm", tmp_path / "absent.csv", "y ~ x"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "absent.csv" in result.stderr
