"""What goes into each result's report. A part that cannot be had is replaced by the reason."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from priorfit import progress
from priorfit.display.regression import RATIOS
from priorfit.display.summary import Page, number
from priorfit.errors import ConvergenceError, InputError, NoEstimateError, listing
from priorfit.inference.uncertainty.batches import seconds_a_point
from priorfit.inference.uncertainty.factors import seconds_a_factor
from priorfit.report import words
from priorfit.report.code import distribution_code, regression_code
from priorfit.report.page import Picture, Report, write
from priorfit.results.plotting import Kind, distribution_kinds, regression_kinds

_FAILURES = (InputError, NoEstimateError, ConvergenceError)
_TOO_LARGE = "It would take too long for a model of this size. In Python, {} works it out."
# The nominal seconds of one refit, up to which a report does what needs a few of them, and what needs dozens.
_FEW_REFITS, _MANY_REFITS = 3.0, 0.1
_MOST_GROUPS_REFITTED = 1000


@np.errstate(all="ignore")
@progress.shown("writing the report")
def report(fit: Any, path: str | os.PathLike[str], title: str | None, command: str | None) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of the file to write, not {type(path).__name__}.")
    made = _of_distribution(fit) if hasattr(fit, "_estimate") else _of_regression(fit)
    if command:
        made = made._replace(code=command, language="command")
    write(made._replace(title=title or made.title), path)


def _of_regression(fit: Any) -> Report:
    model = fit._model
    shape, exp = model.mode.loss.rows.shape, fit.link in RATIOS and fit.family != "gaussian"
    cost = seconds_a_factor(shape) + seconds_a_point(shape) * (2 + shape.dense / 10)
    page = fit.summary(exp=exp).page
    facts = dict(page.facts)
    diagnosis = _attempt(fit.diagnose) if cost < _FEW_REFITS else _TOO_LARGE.format("fit.diagnose()")
    sensitivity = _attempt(fit.sensitivity) if cost < _MANY_REFITS else _TOO_LARGE.format("fit.sensitivity()")
    verdict, reason, notes = "Not checked", f"The model was not checked for overfitting. {diagnosis}", []
    if not isinstance(diagnosis, str):
        verdict, notes = diagnosis.verdict.capitalize(), list(diagnosis.notes)
        reason = f"{words.VERDICTS[diagnosis.verdict]} {diagnosis.reason}"
    kinds = regression_kinds(fit, exp, sensitivity)
    if fit.family == "bernoulli" or model.family.has_classes:  # their residuals are mostly the noise that spreads ties
        del kinds["residuals"], kinds["qq"]
    slow = {"risk": _MANY_REFITS, "posterior": _FEW_REFITS}
    reasons = {kind: _TOO_LARGE.format(f'fit.plot("{kind}")') for kind, most in slow.items() if cost >= most}
    prior = _prior(facts.pop("Prior") if model.groups else "", sensitivity)
    return Report(
        title=f"A model of {model.description.response}",
        subtitle=" · ".join(filter(None, [page.title, facts.pop("Formula", ""), facts.pop("Data")])),
        verdict=verdict,
        reason=reason,
        findings=words.regression_findings(model, fit.table()),
        notes=list(dict.fromkeys([*page.notes, *notes])),
        guide=words.regression_guide(model, exp),
        tables=page.tables[:1],
        facts=[(name, value) for name, value in facts.items() if name != "Prior"],
        prior=prior,
        prior_tables=page.tables[1:],
        pictures=_pictures(kinds, reasons, sensitivity),
        code=regression_code(model, fit._stated_prior),
        language="Python",
    )


def _of_distribution(fit: Any) -> Report:
    estimate, groups = fit._estimate, fit._origin.groups
    page: Page = fit.summary().page
    facts, is_small = dict(page.facts), estimate.groups <= _MOST_GROUPS_REFITTED
    sensitivity = _attempt(fit.sensitivity) if is_small else _TOO_LARGE.format("fit.sensitivity()")
    prior = _prior(facts.pop("Prior", ""), sensitivity)
    kinds = distribution_kinds(fit, sensitivity)
    if groups is None or estimate.pool is not None:
        del kinds["estimates"]
    if fit.distribution == "bernoulli":
        del kinds["qq"]
    title, _, method = page.title.partition(", ")
    return Report(
        title=title,
        subtitle=f"Fitted {method} · {facts.pop('Data')}",
        verdict="Estimated",
        reason=f"{_headline(fit)} The plots show whether this distribution suits the data, which was not tested.",
        findings=[],
        notes=page.notes,
        guide=f"Lower and upper are the ends of an interval. {words.INTERVALS} {words.COLUMNS}",
        tables=page.tables,
        facts=list(facts.items()),
        prior=prior,
        prior_tables=[],
        pictures=_pictures(kinds, {}, sensitivity),
        code=distribution_code(estimate, groups is not None),
        language="Python",
    )


def _headline(fit: Any) -> str:
    estimate = fit._estimate
    parts = []
    for name, values in zip(estimate.model.free_names, fit._inference.theta, strict=True):
        least, greatest = (number(extreme.reduce(values), 3) for extreme in (np.fmin, np.fmax))
        parts.append(f"{name} is {least}" if estimate.groups == 1 else f"{name} runs from {least} to {greatest}")
    lead = "Across the groups," if estimate.groups > 1 else "At the best fit,"
    return f"{lead} {listing(parts, 6)}." if parts else "Every parameter was given."


def _attempt(work: Callable[[], Any]) -> Any:
    """Return the result, or the words of the error."""
    try:
        return work()
    except _FAILURES as error:
        return str(error)


def _prior(stated: str, sensitivity: Any) -> list[str]:
    if not stated:
        return [words.NO_PRIOR]
    if isinstance(sensitivity, str):
        return [words.PRIOR.format(stated), f"Its influence was not measured. {sensitivity}"]
    return [words.PRIOR.format(stated), f"The fit was repeated under other priors. {' '.join(sensitivity.notes)}"]


def _pictures(kinds: Mapping[str, Kind], reasons: Mapping[str, str], sensitivity: Any) -> list[Picture]:
    pictures = []
    for name, kind in kinds.items():
        if kind.applies and not (name == "sensitivity" and isinstance(sensitivity, str)):
            chart = reasons.get(name) or _attempt(partial(kind.chart, None))
            if isinstance(chart, str):
                pictures.append(Picture(kind.title, None, f"Left out. {chart}"))
            else:
                pictures.append(Picture(kind.title, chart, chart.caption))
    return pictures
