"""Prior, likelihood and posterior of one parameter at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from priorfit.arrays import Floats
from priorfit.plots.chart import BLUE, GREY, ORANGE, Chart, label
from priorfit.priors import Flat, Prior, Univariate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve: TypeAlias = tuple[Floats, Floats]

SCORES = np.linspace(-3, 3, 49)  # the Normal scores at which a posterior's quantiles are taken


class Beliefs(NamedTuple):
    """`likelihood` holds values and their log-likelihoods, up to a constant. What does not exist is None or NaN."""

    name: str
    likelihood: Curve
    mle: float
    prior: Prior | None = None
    posterior: Curve | None = None
    mode: float = np.nan
    mean: float = np.nan


def density_of(quantiles: Floats) -> Curve:
    """Differentiate the quantiles at `SCORES`, which are nearly straight, so that smoothing them costs no accuracy."""
    from scipy.signal import savgol_filter

    slopes = savgol_filter(quantiles, 15, 3, deriv=1, delta=SCORES[1] - SCORES[0])
    is_rising = slopes > 0
    return quantiles[is_rising], (np.exp(-(SCORES**2) / 2) / np.sqrt(2 * np.pi) / slopes)[is_rising]


def mean_of(quantiles: Floats) -> float:
    return float(np.average(quantiles, weights=np.exp(-(SCORES**2) / 2)))


def log_density_of(prior: Prior | None) -> Callable[[Floats], Floats] | None:
    """Return None for a prior that has no curve of its own: a joint or an improper one."""
    is_improper = isinstance(prior, Flat) and prior.upper - prior.lower == np.inf
    return prior.logpdf if isinstance(prior, Univariate) and not is_improper else None


def beliefs(parts: Sequence[Beliefs], footnote: str) -> Chart:
    caption = "The likelihood shows how well each value explains the data, and is highest at the MLE."
    if any(part.posterior is not None for part in parts):
        caption += (
            " The prior is what was assumed beforehand, and the posterior combines the two. Its mode is the estimate."
        )
    return Chart([partial(_beliefs, part) for part in parts], caption, footnote, legend=True)


def _beliefs(part: Beliefs, ax: Axes) -> None:
    values, logs = part.likelihood
    top = 0.0
    if len(values):
        heights = np.exp(logs - logs.max())
        heights /= np.trapezoid(heights, values)
        top = heights.max()
        ax.plot(values, heights, color=ORANGE, linestyle="--", label="likelihood")
    if part.posterior is not None:
        ax.plot(*part.posterior, color=BLUE, label="posterior")
        ax.fill_between(*part.posterior, color=BLUE, alpha=0.15, linewidth=0)
        top = max(top, part.posterior[1].max(initial=0))
    marks = (("MLE", part.mle, "v", ORANGE), ("mode", part.mode, "o", BLUE), ("mean", part.mean, "|", "black"))
    for name, value, marker, colour in marks:
        if np.isfinite(value):
            ax.plot(value, 0, marker, color=colour, markersize=7 + 6 * (marker == "|"), clip_on=False, label=name)
    if log_prior := log_density_of(part.prior):
        left, right = ax.set_xlim(ax.get_xlim())
        grid = np.linspace(left, right, 400)
        ax.plot(grid, density := np.exp(log_prior(grid)), color=GREY, label="prior", zorder=1)
        top = max(top, min(density.max(), 1.5 * top))
    ax.set(ylim=(0, 1.08 * top or 1), yticks=[], xlabel=label(part.name, 32))
    ax.spines["left"].set_visible(False)
