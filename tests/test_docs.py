"""The manual's code and the examples run as written, and the reference misses nothing."""

import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import priorfit as pf
from priorfit import sklearn
from priorfit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, run these very tests, or take minutes.
NOT_RUN = re.compile(r"(make|pip|git|cd|\.ci/run|\S*python (-m (pip|venv)|benchmarks/\S+))(\s|$)")

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_root(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def run_line(line):
    """A plain call of priorfit runs in this process, which is much quicker than starting one."""
    words = list(shlex.shlex(line, posix=True, punctuation_chars=True))
    if not words or NOT_RUN.match(line):
        return
    if words[0] == "priorfit" and not {"|", "<", ">", "&&", ";"} & set(words):
        assert main(shlex.split(line, comments=True)[1:]) == 0, line
    else:
        script = f'priorfit() {{ {shlex.quote(sys.executable)} -m priorfit "$@"; }}\n{line}'
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_runs_from_top_to_bottom(page):
    text, namespace = page.read_text("utf-8"), {}
    for block in re.finditer(r"^```(python|sh|bash)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if block[1] == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + block[2], page, "exec"), namespace)
        else:
            for line in block[2].replace("\\\n", " ").splitlines():
                run_line(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_an_example_runs_and_is_listed(script, capsys):
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out
    assert script.name in (ROOT / "examples" / "README.md").read_text("utf-8")


def test_the_readmes_picture_can_be_drawn_again(tmp_path):
    runpy.run_path(ROOT / "docs" / "images" / "draw.py")["draw_separation"](tmp_path)
    assert (tmp_path / "separation.png").stat().st_size > 10_000


def missing_from(text, name, member):
    """Return the name if the text lacks it, or else any arguments that it lacks."""
    found = re.search(rf"`{name}(\(.*?\))`", text) or re.search(rf"`{name}()`", text)
    if found is None:
        return [name]
    is_called = inspect.isfunction(member) or inspect.ismethod(member) or (inspect.isclass(member) and found[1])
    listed = re.findall(r"\w+", found[1])
    arguments = inspect.signature(member).parameters if is_called else {}
    positional = [key for key in arguments if key != "self" and arguments[key].kind < inspect.Parameter.KEYWORD_ONLY]
    if listed[: len(positional)] != positional:
        return [f"{name}({', '.join(positional)}), in that order"]
    return [f"{name}({argument})" for argument in arguments if argument not in (*listed, "self")]


def test_the_reference_has_every_public_name_member_and_argument():
    whole = (ROOT / "docs" / "reference.md").read_text("utf-8")
    sections = whole.split("\n## ")
    exported = {name: getattr(pf, name) for name in pf.__all__} | {
        n: getattr(sklearn, n) for n in ("Regressor", "Classifier")
    }
    missing = [gap for name, value in exported.items() for gap in missing_from(whole, name, value)]
    data = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}
    fit, groups = pf.glm("y ~ x", data, prior="weak"), pf.fit("poisson", [1, 2], by=["a", "b"])
    for result in (
        fit,
        pf.fit("poisson", [1, 2]),
        groups,
        pf.path("y ~ x", data, scales=[1]),
        fit.loo(),
        fit.diagnose(),
        fit.sensitivity(),
    ):
        kind = type(result).__name__
        headings = (f"`{kind}`", "Every fit" if kind.endswith("Fit") else kind)
        text = "".join(part for part in sections if any(heading in part.partition("\n")[0] for heading in headings))
        for name in (name for name in dir(result) if not name.startswith("_")):
            missing += [f"{kind}.{gap}" for gap in missing_from(text, name, getattr(type(result), name, None))]
    assert missing == []
