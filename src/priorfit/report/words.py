"""What a report says in plain words."""

import re
from typing import Any

from priorfit.display.regression import RATIOS
from priorfit.errors import listing
from priorfit.model.model import Model
from priorfit.plots.coefficients import clearest_first, own_columns
from priorfit.plots.outcomes import response_label

VERDICTS = {
    "good": "No simpler or richer model that was tried predicts clearly better.",
    "overfit": "The model follows noise in the data, and will do worse on new cases than it seems to here.",
    "underfit": "The model misses a pattern that the data show.",
    "inconclusive": "The data cannot tell whether this model is too simple or too rich.",
}
NO_PRIOR = "None was used: the estimates are those that fit the data best (maximum likelihood)."
PRIOR = "A prior says which values were thought plausible before seeing the data. Here it is: {}."
COLUMNS = "The MLE is the value that fits the data best. Under a prior, the mode is the estimate."
INTERVALS = "The true value probably lies between the ends of its 95% interval, if the model is right."


def regression_guide(model: Model, exp: bool) -> str:
    change = "one more unit of a column, or for a level against its base level, with the other columns unchanged"
    if exp:
        what = {"logit": "the odds", "log": "the mean", "cloglog": "the hazard"}[model.family.link.name]
        what += " of a higher class" * (model.family.name == "ordinal")
        ratio = RATIOS[model.family.link.name]
        return f"Each {ratio} multiplies {what} for {change}. So 1 means no effect, and 2 a doubling. {INTERVALS}"
    scale = f" (on the {model.family.link.name} scale)" * (model.family.link.name != "identity")
    return f"Each estimate is the change in the response{scale} for {change}. So 0 means no effect. {INTERVALS}"


def regression_findings(model: Model, table: Any) -> list[str]:
    """Say which directions are clear, if a coefficient's sign is that of its effect on the response."""
    layout, link = model.layout, model.family.link.name
    is_plain = not any(re.search(r":|(?<!\bC)(?<!\bpool)(?<!\bsmooth)\(", term) for term in layout.terms)
    rows = table.iloc[clearest_first(model, table)]
    if not len(own_columns(layout)):
        return []
    up, down = rows["lower"] > 0, rows["upper"] < 0
    words = ["Clearly positive", "Clearly negative"]
    if is_plain and layout.repeats == 1 and not link.startswith("inverse"):
        words = [f"Go with a {way} {response_label(model)}" for way in ("higher", "lower")]
    groups = {words[0]: up, words[1]: down, "No clear direction, which need not mean no effect": ~(up | down)}
    return [f"{text}: {listing(list(rows.index[which]), 8)}." for text, which in groups.items() if which.any()]
