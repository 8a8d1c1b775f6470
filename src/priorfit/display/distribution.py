"""The summary of a fitted distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from priorfit.arrays import Floats
from priorfit.display.summary import MOST_ROWS, Page, Summary, Table, number
from priorfit.distributions.estimate import quietly
from priorfit.distributions.explain import failures, notes_on
from priorfit.distributions.inference import Inference
from priorfit.distributions.reading import Origin
from priorfit.distributions.uncertainty.intervals import Intervals, Uncertainty
from priorfit.errors import counted
from priorfit.posterior.levels import tail_of


@quietly
def summarise(uncertainty: Uncertainty, origin: Origin, level: float) -> Summary:
    inference, model = uncertainty.inference, uncertainty.model
    intervals = uncertainty.intervals(tail_of(level), MOST_ROWS)
    method = "posterior mode (MAP)" if model.has_prior else "maximum likelihood"
    name = model.family.name
    title = f"{name if '.' in name else name.replace('_', ' ').capitalize()} distribution, by {method}"
    if origin.groups is not None:
        title += f", in each of {counted(len(origin.groups), 'group')}"
    table, facts = _table(inference, origin, intervals), _facts(inference, origin)
    if intervals.methods:
        facts.append(("Interval", f"{level * 100:g}%, {'; or '.join(intervals.methods)}"))
    return Summary(Page(title, facts, [table] if table.rows else [], notes_on(inference, origin)))


def ranking_summary(ranking: Any, title: str) -> Summary:
    """Lay out the frame that `pf.compare` returns."""
    numbers = ranking.drop(columns="verdict").dropna(axis=1, how="all")
    rows = [
        [str(name), *(f"{value:,.2f}" for value in row), ranking["verdict"][name]] for name, row in numbers.iterrows()
    ]
    caption = "loo is the leave-one-out log likelihood, and se the standard error of its difference from the best."
    table = Table(["", *numbers, "verdict"], rows, caption, trailing_text=1)
    return Summary(Page(title, [], [table], []))


def quantile_summary(quantiles: Mapping[float, Mapping[str, Any]]) -> Summary:
    """Lay out each share's named columns. Each is a value, or a series by group."""
    rows, header = [], ["", *next(iter(quantiles.values()))]
    for q, columns in quantiles.items():
        first = columns["estimate"]
        labels = [f"{q * 100:g}%, {label}" for label in first.index] if np.ndim(first) else [f"{q * 100:g}%"]
        for label, *cells in list(zip(labels, *map(np.atleast_1d, columns.values()), strict=True))[:MOST_ROWS]:
            rows.append([label, *(number(cell) if isinstance(cell, float) else str(cell) for cell in cells)])
    return Summary(Page("Quantiles", [], [Table(header, rows)], []))


def _facts(inference: Inference, origin: Origin) -> list[tuple[str, str]]:
    estimate, model = inference.estimate, inference.model
    facts = [("Data", _data(inference))]
    shared = {} if estimate.pool is None else estimate.pool.population.others(estimate.pool.mode)
    if model.known:
        values = ", ".join(f"{name} = {value:.6g}" for name, value in model.known.items())
        facts.append(("Shared" if shared else "Known", values))
    if model.joint is not None:
        facts.append(("Prior", repr(model.joint)))
    elif model.priors:
        facts.append(("Prior", ", ".join(f"{name} ~ {model.prior_of(name)!r}" for name in model.free_names)))
    if (posterior := estimate.posterior) is not None and model.by_group is None:
        learned = ", learned from the groups" * (estimate.pool is not None)
        facts[-1] = (
            "Prior",
            f"{facts[-1][1]}{learned}, worth {counted(float(f'{posterior.worth:.4g}'), posterior.unit)}",
        )
        if origin.groups is None:
            facts.append(("Posterior", repr(posterior.as_prior(0))))
    if origin.groups is None:
        facts.append(("Fit", f"log likelihood {number(estimate.loglik[0], 6)}, AIC {number(inference.aic[0], 6)}"))
    return facts


def _data(inference: Inference) -> str:
    rows = inference.estimate.description()
    parts = [counted(float(np.sum(inference.estimate.n)), "observation")]
    if rows.size is not None:
        total = float(np.sum(rows.total(rows.size)))
        parts.append(
            counted(total, "trial") if inference.model.family.size_name == "trials" else f"exposure {total:,.6g}"
        )
    if rows.censoring is not None:
        has_lower, has_upper = np.isfinite(rows.censoring.T)
        kinds = {"right": has_lower & ~has_upper, "left": has_upper & ~has_lower, "interval": has_lower & has_upper}
        parts += [f"{np.sum(rows.total(of)):,.10g} {kind}-censored" for kind, of in kinds.items() if of.any()]
    return ", ".join(parts + ["truncated"] * (rows.truncation is not None))


def _columns(inference: Inference, intervals: Intervals) -> dict[str, Floats]:
    estimate, model = inference.estimate, inference.model
    columns = (
        {"MLE": estimate.mle[model.free], "mode": inference.theta} if model.has_prior else {"MLE": inference.theta}
    )
    if intervals.mean is not None:
        columns["mean"] = intervals.mean
    lower, upper = intervals.ends
    if estimate.pool is not None:
        return columns | {"lower": lower, "upper": upper, "shrinkage": estimate.pool.shrinkage[None]}
    return columns | {"se": inference.se, "lower": lower, "upper": upper}


def _table(inference: Inference, origin: Origin, intervals: Intervals) -> Table:
    columns, names = _columns(inference, intervals), inference.model.free_names
    count = len(names) * inference.estimate.groups
    places = [divmod(position, len(names)) for position in range(min(count, MOST_ROWS))]
    caption = f"The first {MOST_ROWS} of {count:,} rows; table() has them all." if count > MOST_ROWS else ""
    header: Sequence[str] = ["parameter", *columns]
    rows = [[str(names[row]), *(number(values[row, group]) for values in columns.values())] for group, row in places]
    if origin.groups is None:
        return Table(header, rows, caption)
    pool, reasons = inference.estimate.pool, failures(inference.estimate)
    data = (pool and pool.population.totals) or {"n": inference.estimate.n}
    for cells, (group, row) in zip(rows, places, strict=True):
        leading = [str(origin.groups[group]), *(f"{values[group]:,.8g}" for values in data.values())]
        cells[:0] = [""] * len(leading) if row else leading
        if reasons:
            cells.append(reasons[group][0] if group in reasons and not row else "")
    header = [origin.group_name or "group", *data, *header, *["reason"] * bool(reasons)]
    return Table(header, rows, caption, trailing_text=int(bool(reasons)))
