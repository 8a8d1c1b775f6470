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
from priorfit.errors import counted


@quietly
def summarise(inference: Inference, origin: Origin, level: float) -> Summary:
    model = inference.model
    method = "posterior mode (MAP)" if model.has_prior else "maximum likelihood"
    name = model.family.name
    title = f"{name if '.' in name else name.replace('_', ' ').capitalize()} distribution, by {method}"
    if origin.groups is not None:
        title += f", in each of {counted(len(origin.groups), 'group')}"
    table = _table(inference, origin, level)
    return Summary(
        Page(title, _facts(inference, origin, level), [table] if table.rows else [], notes_on(inference, origin))
    )


def ranking_summary(ranking: Any) -> Summary:
    """Lay out the frame that `pf.compare` returns."""
    numbers = ranking.drop(columns="verdict").dropna(axis=1, how="all")
    rows = [
        [str(name), *(f"{value:,.2f}" for value in row), ranking["verdict"][name]] for name, row in numbers.iterrows()
    ]
    caption = "loo is the leave-one-out log likelihood, and se the standard error of its difference from the best."
    table = Table(["", *numbers, "verdict"], rows, caption, trailing_text=1)
    return Summary(Page("Distributions, best first", [], [table], []))


def quantile_summary(quantiles: Mapping[float, Any]) -> Summary:
    """Lay out a quantile for each share: a value, or a series by group."""
    columns = [values if hasattr(values, "items") else {"": values} for values in quantiles.values()]
    labels = [label for label, _ in columns[0].items()]
    rows = [
        [str(label), *(number(cell) if isinstance(cell := values[label], float) else str(cell) for values in columns)]
        for label in labels
    ]
    return Summary(Page("Quantiles", [], [Table(["", *(f"{q * 100:g}%" for q in quantiles)], rows)], []))


def _facts(inference: Inference, origin: Origin, level: float) -> list[tuple[str, str]]:
    estimate, model = inference.estimate, inference.model
    facts = [("Data", _data(inference))]
    if model.known:
        facts.append(("Known", ", ".join(f"{name} = {value:.6g}" for name, value in model.known.items())))
    if model.joint is not None:
        facts.append(("Prior", repr(model.joint)))
    elif model.priors:
        facts.append(("Prior", ", ".join(f"{name} ~ {model.prior_of(name)!r}" for name in model.free_names)))
    if (posterior := estimate.posterior) is not None:
        facts[-1] = ("Prior", f"{facts[-1][1]}, worth {counted(float(f'{posterior.worth:.4g}'), posterior.unit)}")
        if origin.groups is None:
            facts.append(("Posterior", repr(posterior.as_prior(0))))
    if origin.groups is None:
        facts.append(("Fit", f"log likelihood {number(estimate.loglik[0], 6)}, AIC {number(inference.aic[0], 6)}"))
    return [*facts, ("Interval", f"{level * 100:g}%, {inference.interval_name}")]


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


def _columns(inference: Inference, level: float) -> dict[str, Floats]:
    estimate, model = inference.estimate, inference.model
    columns = (
        {"MLE": estimate.mle[model.free], "mode": inference.theta} if model.has_prior else {"MLE": inference.theta}
    )
    if estimate.posterior is not None:
        columns["mean"] = estimate.posterior.mean()
    lower, upper = inference.interval(level, "auto")
    return columns | {"se": inference.se, "lower": lower, "upper": upper}


def _table(inference: Inference, origin: Origin, level: float) -> Table:
    columns, names = _columns(inference, level), inference.model.free_names
    count = len(names) * inference.estimate.groups
    places = [divmod(position, len(names)) for position in range(min(count, MOST_ROWS))]
    caption = f"The first {MOST_ROWS} of {count:,} rows; table() has them all." if count > MOST_ROWS else ""
    header: Sequence[str] = ["parameter", *columns]
    rows = [[str(names[row]), *(number(values[row, group]) for values in columns.values())] for group, row in places]
    if origin.groups is None:
        return Table(header, rows, caption)
    n, reasons = inference.estimate.n, failures(inference.estimate)
    for cells, (group, row) in zip(rows, places, strict=True):
        cells[:0] = ["", ""] if row else [str(origin.groups[group]), f"{n[group]:,.10g}"]
        if reasons:
            cells.append(reasons[group][0] if group in reasons and not row else "")
    header = [origin.group_name or "group", "n", *header, *["reason"] * bool(reasons)]
    return Table(header, rows, caption, trailing_text=int(bool(reasons)))
