"""A report's parts, and how they become one file."""

import base64
import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from priorfit.data.writing import replacing
from priorfit.display.summary import Table, printable
from priorfit.plots.chart import Chart, as_svg


class Picture(NamedTuple):
    """With no `chart`, the text says why."""

    title: str
    chart: Chart | None
    text: str


class Report(NamedTuple):
    title: str
    subtitle: str
    verdict: str  # a word or two
    reason: str
    findings: Sequence[str]
    notes: Sequence[str]
    guide: str  # to the tables
    tables: Sequence[Table]
    facts: Sequence[tuple[str, str]]
    prior: Sequence[str]
    prior_tables: Sequence[Table]
    pictures: Sequence[Picture]
    code: str
    language: str


def write(report: Report, path: str | os.PathLike[str]) -> None:
    environment = Environment(
        loader=PackageLoader("priorfit.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["image"] = lambda chart: base64.b64encode(as_svg(chart)).decode()
    with replacing(path) as file:
        page = environment.get_template("page.html").render(report._asdict(), version=version("priorfit"))
        file.write(page.encode())
