"""Draw the manual's pictures again: `python docs/images/draw.py`, from the repository's root."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression

import priorfit as pf

FOLDER = Path(__file__).parent
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"


def draw_tutorial(folder):
    """A block of code that a picture follows is what draws it."""
    text, namespace = (FOLDER.parent / "tutorial.md").read_text("utf-8"), {}
    for code, picture in re.findall(r"```python\n(.*?)```\s*(?:!\[.*?\]\(images/(.*?)\))?", text, re.DOTALL):
        exec(code, namespace)
        if picture:
            pyplot.gcf().set_size_inches(6.4, 3)
            pyplot.savefig(folder / picture, dpi=90)
        pyplot.close("all")


def draw_separation(folder):
    """The trial of examples/separated_trial.py, with what three libraries return when they have no penalty."""
    patients = pd.read_csv("examples/remission.csv")
    X, y = pd.DataFrame({"drug": 1.0 * (patients["arm"] == "6-MP")}), 1.0 * (patients["weeks"] <= 5)
    peers = {
        "scikit-learn": LogisticRegression(C=np.inf).fit(X, y).coef_[0, 0],
        "glum": GeneralizedLinearRegressor(family="binomial").fit(X, y).coef_[0],
        "statsmodels": sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit().params["drug"],
    }
    fit = pf.glm(X, y, "bernoulli", prior="weak")
    curves = {line.get_label(): line.get_xydata().T for line in fit.plot("posterior").lines}
    grid, top = np.linspace(min(peers.values()) - 2, 3, 200), curves["posterior"][1].max()
    profile = [pf.glm(X[[]], y, "bernoulli", offset=b * X["drug"]).loglik for b in grid]
    plateau = 0.62 * top

    figure, ax = pyplot.subplots(figsize=(8.5, 3.7), layout="constrained")
    ax.plot(grid, plateau * np.exp(profile - np.max(profile)), "--", color=ORANGE)
    ax.plot(grid, np.exp(fit.prior["drug"].logpdf(grid)), color=GREY)
    ax.plot(*curves["posterior"], color=BLUE, linewidth=2)
    ax.fill_between(*curves["posterior"], color=BLUE, alpha=0.15, linewidth=0)
    for place, (name, value) in enumerate(peers.items()):
        ax.plot(value, plateau, "o", color=ORANGE)
        shift = 0, 8 if place == 1 else -27
        ax.annotate(
            f"{name}\n{value:.1f}", (value, plateau), shift, textcoords="offset points", ha="center", color=ORANGE
        )
    estimate, _, lower, upper = fit.table().loc["drug"]
    ax.plot([lower, upper], [0, 0], color=BLUE, linewidth=5, solid_capstyle="butt", clip_on=False, zorder=3)
    ax.plot(estimate, 0, "o", color=BLUE, markersize=10, markeredgecolor="white", clip_on=False, zorder=4)
    ax.text(
        grid[0] + 0.4,
        1.07 * plateau,
        "The likelihood has no peak. With no penalty,\neach solver stops at a different place.",
        color=ORANGE,
    )
    ax.text(estimate, 1.04 * top, f'prior="weak": {estimate:.1f} ({lower:.1f} to {upper:.1f})', ha="center", color=BLUE)
    ax.text(estimate + 1.2, 0.85 * top, "posterior", color=BLUE)
    ax.text(1, 0.58 * top, "prior", color=GREY)
    ax.set(xlim=(grid[0], grid[-1]), ylim=(0, 1.15 * top), yticks=[], xlabel="the drug's effect on the log odds")
    ax.set_title("Early relapses: 0 of 21 on the drug, 9 of 21 on placebo", loc="left", weight="bold")
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(folder / "separation.png", dpi=130)
    pyplot.close("all")


if __name__ == "__main__":
    draw_tutorial(FOLDER)
    draw_separation(FOLDER)
