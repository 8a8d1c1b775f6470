"""From `glm`'s arguments to the problem that the solver takes."""

import ast
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from priorfit.arrays import Integers, is_sparse
from priorfit.data.columns import Column, Factor, as_column, as_factor, missing_rows, require, require_length
from priorfit.data.frames import Frame, as_frame, is_frame, refuse_misaligned
from priorfit.data.selection import missing_note, rows_kept
from priorfit.design.encoders import Encoder
from priorfit.design.predictors import MatrixPredictors, Predictors
from priorfit.design.rows import Rows
from priorfit.errors import InputError, counted
from priorfit.likelihood.registry import Likelihood
from priorfit.model import inputs
from priorfit.objective.assignment import Group, assign_priors
from priorfit.objective.resolution import free_columns
from priorfit.priors.carried import spelled_out
from priorfit.solver.problem import Problem


@dataclass(frozen=True, slots=True)
class Description:
    """What was asked for, in the user's words."""

    formula: str
    response: str
    event: str | None
    options: Mapping[str, str | None]  # each per-row option that was given, and its column's name if it had one
    base_levels: Mapping[str, Any]


class Origin(NamedTuple):
    """Where the fitted rows lie in the user's data."""

    frame: Frame | None
    length: int
    kept: Integers | None

    def label_codes(self, labels: Any, role: str) -> tuple[Integers, int]:
        """Number the fitted rows' labels, given as a column's name or as values, and count the distinct ones."""
        frame, length, kept = self
        name = labels if isinstance(labels, str) else role
        if isinstance(labels, str):
            if frame is None:
                raise InputError(
                    f"{role} names the column {name!r}, but the data is an array. Give the values instead."
                )
            labels = frame.text(name)
        factor = as_factor(labels, name)
        if kept is None or len(factor) != len(kept):
            require_length(factor, name, length, "the data")
            factor = factor if kept is None else factor[kept]
        require(factor.codes >= 0, name, factor, "have no missing value", rows=kept)
        factor = factor.without_unused_levels()
        if len(factor.levels) < 2:
            raise InputError(f"{name} must have at least two {role.removesuffix('s')}s.")
        return factor.codes, len(factor.levels)


class Training(NamedTuple):
    problem: Problem
    likelihood: Likelihood
    groups: list[Group]  # the priors as they were stated
    n: float
    encoder: Encoder
    description: Description
    origin: Origin
    notes: list[str]


class _Source(NamedTuple):
    predictors: Predictors
    frame: Frame | None
    formula: str
    response: str
    response_columns: dict[str, Column]
    response_expression: ast.expr | None


def prepare(
    first: Any, second: Any, likelihood: Likelihood, prior: Any, intercept: bool, given: Mapping[str, Any]
) -> Training:
    """`first` and `second` are a formula and its data, or X and y. `given` holds the per-row options."""
    family = likelihood.family
    inputs.check_options(given, family)
    refuse_misaligned(first, second, *given.values())
    named = {role: value if isinstance(value, str) else None for role, value in given.items()}
    used = [name for name in named.values() if name]
    source = (
        _from_formula(first, second, intercept, used)
        if isinstance(first, str)
        else _from_xy(first, second, intercept, used)
    )
    predictors, frame, name = source.predictors, source.frame, source.response
    if not predictors.length:
        raise InputError("The data is empty: it has no rows.")

    options = {role: inputs.read_option(role, value, frame, predictors.length) for role, value in given.items()}
    missing = {name: missing_rows(column, name) for name, column in source.response_columns.items()}
    missing |= {**predictors.missing, **{named[role] or role: option.missing for role, option in options.items()}}
    weightless = inputs.weightless_rows(options)
    kept, notes = rows_kept([*missing.values(), *weightless.values()]), []
    if kept is not None:
        if name in source.response_columns:
            inputs.require_no_response_without_exposure(source.response_columns[name], name, options)
        notes = missing_note(missing)
        notes += [f"Dropped {counted(mask.sum(), 'row')} with 0 for the {role}." for role, mask in weightless.items()]
        if not len(kept):
            raise InputError(f"No rows are left. {' '.join(notes)}")

    if family.has_classes:
        from priorfit.model.classes import read_classes

        y, family, class_notes = read_classes(_response(source, kept), name, family, options)
        likelihood, event, notes = likelihood._replace(family=family), None, notes + class_notes
    else:
        y, event = inputs.read_response(_response(source, kept), name, family, kept)
    observed = inputs.observations(y, name, options, family, kept)
    layout = predictors.select(kept, observed.copies)
    if not layout.width:
        raise InputError("The model has no columns, not even an intercept.")
    groups = assign_priors(spelled_out(prior, layout, predictors.base_levels), layout)
    built = predictors.build(free_columns(groups, layout.width))
    problem = Problem(Rows(built.design, observed), built.basis, layout, built.rounding, name)
    encoder = built.encoder
    if family.has_classes:
        from priorfit.model.classes import stacked

        problem, groups, encoder = stacked(problem, family, groups, encoder)
    n = len(y) if observed.copies is None else float(observed.copies.sum())
    description = Description(
        source.formula, name, None if "trials" in given else event, named, predictors.base_levels()
    )
    notes = [*(frame.notes if frame else ()), *notes, *predictors.notes()]
    return Training(problem, likelihood, groups, n, encoder, description, Origin(frame, predictors.length, kept), notes)


def _from_formula(formula: str, data: Any, intercept: bool, options: list[str]) -> _Source:
    from priorfit.design.expressions import columns_in, source
    from priorfit.design.formula import parse_formula
    from priorfit.design.term_predictors import TermPredictors

    if not intercept:
        raise InputError('intercept=False is for arrays. In a formula, write "y ~ 0 + x".')
    frame = as_frame(data, [*expected_columns(formula), *options] if isinstance(data, str | os.PathLike) else ())
    if not frame.length:
        raise InputError("The data is empty: it has no rows.")
    parsed = parse_formula(formula, tuple(name for name in frame.names if name not in options))
    assert parsed.response is not None
    columns = {name: frame[name] for name in columns_in(parsed.response)}
    return _Source(TermPredictors(parsed, frame), frame, formula, source(parsed.response), columns, parsed.response)


def expected_columns(formula: str) -> list[str]:
    """Name the columns that a formula spells out, which is how a file's header is told from a title."""
    from priorfit.design.expressions import columns_in
    from priorfit.design.formula import parse_formula

    parsed = parse_formula(re.sub(r"(?<=[~+(])\s*\.(?![\w.])", " 1", formula))
    return [*(columns_in(parsed.response) if parsed.response else ()), *parsed.columns]


def _from_xy(x: Any, y: Any, intercept: bool, options: list[str]) -> _Source:
    if x is None or y is None or isinstance(y, str):
        raise InputError('Call glm("y ~ x", data) with a formula and its data, or glm(X, y) with arrays.')
    predictors: Predictors
    if is_frame(x):
        from priorfit.design.formula import MainEffects
        from priorfit.design.term_predictors import TermPredictors

        frame = as_frame(x)
        predictors = TermPredictors(MainEffects(tuple(n for n in frame.names if n not in options), intercept), frame)
    elif is_sparse(x):
        from priorfit.design.sparse_predictors import SparsePredictors

        frame, predictors = None, SparsePredictors(x, intercept)
    else:
        frame, predictors = None, MatrixPredictors(x, intercept)
    name = label if isinstance(label := getattr(y, "name", None), str) and label else "y"
    return _Source(predictors, frame, "", name, {name: inputs.as_response_column(y, name, predictors.length)}, None)


def _response(source: _Source, kept: Integers | None) -> Column:
    columns = {name: column if kept is None else column[kept] for name, column in source.response_columns.items()}
    if source.response_expression is None or source.response in columns:
        return columns[source.response]
    from priorfit.design.expressions import Categorical, Evaluator

    value = Evaluator(columns, {})(source.response_expression)
    column = as_column(value.values if isinstance(value, Categorical) else value, source.response)
    if isinstance(value, Categorical) and value.levels is not None:
        given = as_factor(column, source.response)
        column = Factor(given.recoded(value.levels).codes, tuple(value.levels), ordered=True)
        require(column.codes >= 0, source.response, given, "be one of its levels", rows=kept)
    if not isinstance(column, Factor):
        require(np.isfinite(column), source.response, column, "be finite", rows=kept)
    return column
