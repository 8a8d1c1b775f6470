"""`priorfit glm`."""

from typing import Annotated, Any

import typer

from priorfit.cli import options, wording
from priorfit.cli.outputs import check_outputs
from priorfit.cli.reading import with_reading_options

EXAMPLES = """\b
Examples:
  priorfit glm trial.csv "relapse ~ age + treated" --family bernoulli --prior weak --exp
  priorfit glm policies.csv "claims ~ fuel + region" --family poisson --exposure years
  priorfit glm doses.csv "y ~ age + dose" --prior "age=normal(0.5, 0.1)" --json
"""

_SCALARS = ("family", "link", "n", "loglik", "deviance", "null_deviance", "aic", "edf")


@with_reading_options
def run(
    file: options.File,
    formula: Annotated[
        str, typer.Argument(metavar="FORMULA", help='Such as "y ~ x * g". Put `odd names` in backticks.')
    ],
    family: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="gaussian, bernoulli, binomial, poisson, negative_binomial, gamma, inverse_gaussian, tweedie, "
            "quasipoisson or quasibinomial.",
        ),
    ] = "gaussian",
    link: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as log or probit, if not the usual one.")
    ] = None,
    prior: options.Priors = None,
    known: options.Known = None,
    weights: options.Weights = None,
    precision: Annotated[str | None, typer.Option(metavar="COLUMN", help="What divides each row's variance.")] = None,
    trials: options.Trials = None,
    exposure: options.Exposure = None,
    offset: Annotated[str | None, typer.Option(metavar="COLUMN", help="What adds to the linear predictor.")] = None,
    exp: Annotated[bool, typer.Option("--exp", help="Show odds or rate ratios in the summary.")] = False,
    as_json: options.AsJson = False,
    save: options.Save = None,
    report: options.Report = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a linear or generalized linear model to a file."""
    from priorfit.data.columns import looks_numeric
    from priorfit.data.files import read
    from priorfit.model.reading import expected_columns
    from priorfit.regression import glm

    check_outputs({"--save": save, "--report": report}, [file])
    by_row = {"weights": weights, "precision": precision, "trials": trials, "exposure": exposure, "offset": offset}
    settings: dict[str, Any] = {"link": link, "prior": options.parse_priors(prior), "known": options.parse_known(known)}
    numbers = {role: float(text) for role, text in by_row.items() if text and looks_numeric(text)}
    named = [text for role, text in by_row.items() if text and role not in numbers]
    data = read(file, wanted=[*expected_columns(formula), *named], **reading)
    settings |= by_row | {role: number for role, number in numbers.items() if str(by_row[role]) not in data}
    with wording.rows_as_lines(data):
        fit = glm(formula, data, family, **settings)
    if save:
        fit.save(save)
    if report:
        fit.report(report)
    if not as_json:
        wording.print_summary(fit.summary(exp=exp))
        return
    table = fit.table()
    columns = {"params": table["estimate"], "se": table["se"], "lower": table["lower"], "upper": table["upper"]}
    scalars = {name: getattr(fit, name) for name in _SCALARS}
    options.print_json({**columns, "aux": fit.aux, "prior": fit.prior, **scalars, "notes": fit.notes})
