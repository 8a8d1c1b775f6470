"""`priorfit fit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

from priorfit.cli import options, wording
from priorfit.cli.outputs import check_outputs
from priorfit.cli.reading import with_reading_options
from priorfit.display.summary import printable
from priorfit.errors import InputError, NoEstimateError

EXAMPLES = """\b
Examples:
  priorfit fit pumps.csv hours -d weibull --censored running --prior "shape=lognormal(0.7, 0.5)"
  priorfit fit shops.csv sales -d binomial --trials visits --by segment --prior learn
  priorfit fit claims.csv cost -d gamma -d lognormal -d weibull --truncated-below 500
"""

_Limit = Annotated[str | None, typer.Option(metavar="VALUE|COLUMN", help="Values beyond this went unrecorded.")]


@with_reading_options
def run(
    file: options.File,
    column: Annotated[str, typer.Argument(metavar="COLUMN", help="The values to fit.")],
    distributions: Annotated[
        list[str] | None,
        typer.Option(
            "--distribution",
            "-d",
            metavar="NAME",
            help="normal (the default), lognormal, student_t, laplace, logistic, gumbel, uniform, exponential, gamma, "
            "weibull, beta, bernoulli, binomial, geometric, poisson, negative_binomial, categorical, or such as "
            "scipy.stats.genextreme. Repeat it to rank several.",
        ),
    ] = None,
    prior: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PRIOR",
            help='Such as "beta(2, 2)" or "mu=normal(0, 1)", or learn to pool groups. May be repeated.',
        ),
    ] = None,
    known: options.Known = None,
    weights: options.Weights = None,
    trials: options.Trials = None,
    exposure: options.Exposure = None,
    censored: Annotated[str | None, typer.Option(metavar="COLUMN", help="True where the value is a minimum.")] = None,
    left_censored: Annotated[str | None, typer.Option(metavar="COLUMN", help="True where it is a maximum.")] = None,
    upper: Annotated[str | None, typer.Option(metavar="COLUMN", help="The upper ends of censoring intervals.")] = None,
    truncated_below: _Limit = None,
    truncated_above: _Limit = None,
    levels: Annotated[str | None, typer.Option(metavar="A,B,...", help="A categorical's possible values.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Fit each group of this column.")] = None,
    quantile: Annotated[list[float] | None, typer.Option(metavar="Q", help="Add a quantile. May be repeated.")] = None,
    as_json: options.AsJson = False,
    save: options.Save = None,
    report: options.Report = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a distribution to a column of a file, or rank several."""
    from priorfit.comparison import compare
    from priorfit.data.columns import looks_numeric
    from priorfit.data.files import read
    from priorfit.display.distribution import quantile_summary, ranking_summary
    from priorfit.fitting import fit

    check_outputs({"--save": save, "--report": report}, [file])
    names = list(dict.fromkeys(distributions or ["normal"]))
    if len(names) > 1 and (by or quantile or save or report):
        raise InputError("--by, --quantile, --save and --report need a single --distribution.")
    by_row = {"weights": weights, "trials": trials, "exposure": exposure, "by": by}
    ranges = {"right": censored, "left": left_censored, "upper": upper}
    limits = (truncated_below, truncated_above)
    wanted = [name for name in (*by_row.values(), *ranges.values(), *limits) if name and not looks_numeric(name)]
    if "categorical" in names:  # so that --levels and --known name the levels as the file spells them
        reading["text"] = [*reading.get("text", ()), column]
    data = read(file, wanted=[column, *wanted], **reading)

    def values(text: str | None) -> Any:
        return text and (float(text) if text not in data and looks_numeric(text) else data[text])

    settings = {option: values(name) for option, name in by_row.items()} | {
        "prior": options.parse_priors(prior),
        "known": options.parse_known(known),
        "censored": {kind: values(name) for kind, name in ranges.items() if name} or None,
        "truncated": tuple(map(values, limits)) if any(limits) else None,
        "levels": levels and [level.strip() for level in levels.split(",")],
    }
    if by:
        settings["by"] = data.labels(by)
    with (
        wording.rows_as_lines(data),
        _naming({"y": column, **by_row, **{f"censored[{k!r}]": v for k, v in ranges.items()}}),
    ):
        fits = {name: fit(_distribution(name), data[column], **settings) for name in names}
    for note in data.notes:
        print(f"priorfit: note: {printable(wording.in_shell_words(note))}", file=sys.stderr)
    if len(fits) > 1:
        ranking = compare(fits)
        if as_json:
            options.print_json({name: dict(row) | _fields(fits[name], False) for name, row in ranking.iterrows()})
        else:
            print(ranking_summary(ranking))
        return
    (result,) = fits.values()
    if save:
        result.save(save)
    if report:
        result.report(report)
    quantiles = {q: _quantile(result, q) for q in quantile or ()}
    if as_json:
        options.print_json(_fields(result, bool(by)) | ({"quantiles": quantiles} if quantiles else {}))
        return
    wording.print_summary(result.summary())
    if quantiles:
        print(f"\n{quantile_summary(quantiles)}")


@contextmanager
def _naming(columns: dict[str, str | None]) -> Iterator[None]:
    """Make an error about an argument name the file's column."""
    try:
        yield
    except InputError as error:
        argument, _, rest = str(error).partition(" ")
        raise InputError(f"{columns.get(argument) or argument} {rest}") from None


def _quantile(result: Any, q: float) -> dict[str, Any]:
    columns = {"estimate": result.quantile(q)}
    with suppress(InputError, NoEstimateError):  # a quantile of levels, or of very few data, has no interval
        ends = result.quantile_interval(q)
        columns |= dict(ends if hasattr(columns["estimate"], "items") else ends.iloc[0])
    return columns


def _distribution(name: str) -> Any:
    from priorfit.distributions.families.wrapped import scipy_distribution

    return scipy_distribution(name.removeprefix("scipy.stats.")) if name.startswith("scipy.stats.") else name


def _fields(result: Any, is_grouped: bool) -> dict[str, Any]:
    """Return the fit as JSON holds it: by parameter and then, if there are groups, by group."""
    tables = {"params": result.params, "se": result.se, "mle": result.mle}
    for end, values in result.interval().items():
        if is_grouped:
            values = dict(zip(result.params, values.to_numpy().reshape(result.params.shape).T, strict=True))
            values = {name: dict(zip(result.params.index, ends, strict=True)) for name, ends in values.items()}
        tables[end] = values
    if "shrinkage" in (table := result.table()):
        tables |= {"aux": result.aux, "mean": table["mean"], "shrinkage": table["shrinkage"]}
    others = ["known", "prior", "posterior", "distribution", "n", "loglik", "aic", "log_evidence", "notes"]
    return tables | {name: getattr(result, name) for name in [*others, *["reasons"] * is_grouped]}
