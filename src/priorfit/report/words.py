"""What a report says of a fit's soundness and of its prior, in plain words."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.errors import listing
from priorfit.plots.chart import plain
from priorfit.report.page import Verdict

NO_PRIOR = "None was used: the estimates are those that fit the data best (maximum likelihood)."
PRIOR = "A prior says which values were thought plausible before seeing the data. Here it is: {}."
STEADY = "The fit was repeated under wider priors, and the estimates barely changed. So the data decide them."
INTERVALS = "If the model is right, the true value probably lies between the two ends of its 95% interval."

_VERDICTS = {
    "good": Verdict(
        "good",
        "Good: no fault was found",
        "Each row was left out in turn and predicted from the others. No simpler or richer model did clearly better.",
    ),
    "overfit": Verdict(
        "bad", "Overfit: the model follows noise", "It will do worse on new cases than it seems to do on these."
    ),
    "underfit": Verdict(
        "bad", "Underfit: the model misses a pattern", "A richer model predicts better, so these estimates may mislead."
    ),
    "inconclusive": Verdict(
        "neutral", "Inconclusive", "The data cannot tell whether the model is too simple or too rich."
    ),
}
# About the 1% points of Anderson and Darling's statistic: with nothing fitted, and with a location and a scale.
_BAR, _BAR_IF_FITTED = 3.86, 1.6
_LEAST_GAP = 0.02


def not_checked(why: str) -> Verdict:
    return Verdict(
        "neutral", "Not checked", "The estimates stand, but how well the model suits the data is untested.", why
    )


def regression_verdict(diagnosis: Any) -> Verdict:
    verdict = _VERDICTS[diagnosis.verdict]
    if not diagnosis.reason.startswith("No stronger or weaker prior"):
        verdict = verdict._replace(detail=diagnosis.reason)
    if diagnosis.overdispersion:
        meaning = f"{verdict.meaning} The data vary more than the model allows, so its intervals are too narrow."
        headline = "Overconfident: the intervals are too narrow" if verdict.tone == "good" else verdict.headline
        return verdict._replace(tone="bad", headline=headline, meaning=meaning)
    return verdict


def distribution_verdict(residuals: Floats, is_closely_fitted: bool) -> Verdict:
    """Judge quantile residuals. With many values any distribution fails a test, so the gap must also be large."""
    scores, count = np.sort(residuals), len(residuals)
    if count < 10:
        return Verdict(
            "neutral", "Inconclusive", "There are too few values to tell whether this distribution suits them."
        )
    places = (np.arange(count) + 0.5) / count
    statistic = -count - 2 * places @ (special.log_ndtr(scores) + special.log_ndtr(-scores[::-1]))
    gap = np.abs(special.ndtr(scores) - places).max()
    detail = f"Anderson and Darling's statistic is {statistic:,.2f}, and the largest gap in cumulative share {gap:.1%}."
    if statistic > (_BAR_IF_FITTED if is_closely_fitted else _BAR) and gap > _LEAST_GAP:
        meaning = "The data depart from it by more than chance explains, so the estimates and intervals may mislead."
        return Verdict("bad", "Poor fit: the data do not follow this distribution", meaning, detail)
    meaning = (
        "The data do not clearly depart from this distribution. That is no proof of it, least of all in the tails."
    )
    return Verdict("good", "Good: no fault was found", meaning, detail)


def influence(table: Any, wanted: Collection[str] | None, noun: str = "") -> list[str]:
    """Return the warnings in the table of a `Sensitivity`. Beyond the `wanted` rows, only a conflict is one."""
    is_wanted = table.index.isin(table.index if wanted is None else wanted)
    found = {
        "The prior disagrees with the data on {}, and should be checked.": table["conflict"],
        "The prior, and not the data alone, decides the direction of {}.": is_wanted & (table["direction"] == "prior"),
        "The size of {} depends on the prior: a wider one would change it.": is_wanted & (table["size"] == "prior"),
    }
    names = np.array([f"{noun} {plain(str(name))}".strip() for name in table.index])
    return [text.format(listing(list(names[which]), 8)) for text, which in found.items() if which.any()]
