"""A regression's response and per-row options: read, checked, and combined into observations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from priorfit.arrays import Floats, Integers, Mask
from priorfit.data.columns import Column, Factor, as_column, as_numbers, missing_rows, require, require_length
from priorfit.data.frames import Frame
from priorfit.data.observations import Observations
from priorfit.errors import InputError, listing
from priorfit.likelihood.family import Family


@dataclass(frozen=True)
class RowOption:
    """One of `weights`, `precision`, `trials`, `exposure` and `offset`."""

    label: str
    values: Floats
    missing: Mask | None


def read_option(role: str, given: Any, frame: Frame | None, length: int) -> RowOption:
    """Read a column's name, an array, or one number for every row."""
    label = role
    if isinstance(given, str):
        if frame is None:
            raise InputError(f"{role} names the column {given!r}, but the data is an array. Give the values instead.")
        label, given = f"{given} (the {role})", frame[given]
    values = as_numbers(np.full(length, given) if np.isscalar(given) else given, label)
    require_length(values, label, length, "the data")
    missing = missing_rows(values, label)
    if role != "offset":
        require(~(values < 0), label, values, "not be negative")
    return RowOption(label, values, missing)


def check_options(roles: Mapping[str, Any], family: Family) -> None:
    if "trials" in roles and not family.is_binary:
        raise InputError(f'trials belongs to the "binomial" and "quasibinomial" families, not to "{family.name}".')
    if "exposure" in roles and family.is_binary and family.link.name != "log":
        raise InputError(
            "An exposure multiplies the mean, which a probability does not allow. "
            'Use trials=, or link="cloglog" with the log of the exposure as offset=.'
        )


def weightless_rows(options: Mapping[str, RowOption]) -> dict[str, Mask]:
    """Find the rows that carry no information, such as those of weight 0."""
    masks = {role: option.values == 0 for role, option in options.items() if role != "offset"}
    return {role: mask for role, mask in masks.items() if mask.any()}


def require_no_response_without_exposure(y: Column, name: str, options: Mapping[str, RowOption]) -> None:
    for role in ("trials", "exposure"):
        if role in options and not isinstance(y, Factor):
            option = options[role]
            require(
                ~((option.values == 0) & (np.abs(y) > 0)),
                option.label,
                option.values,
                f"be positive where {name} is not 0",
            )


def read_response(column: Column, name: str, family: Family, rows: Integers | None) -> tuple[Floats, str | None]:
    """Return the response as numbers, and which of its values is the event, if it has one."""
    if not isinstance(column, Factor):
        return column.astype(float, copy=False), str(column.dtype.type(1).item()).removesuffix(
            ".0"
        ) if family.is_binary else None
    used = column.without_unused_levels()
    is_declared = column.ordered and len(column.levels) == 2
    if not family.is_binary or (not is_declared and all(isinstance(level, int | float) for level in used.levels)):
        hint = 'For a response with two values, use the "bernoulli" family.' if len(used.levels) == 2 else ""
        return read_response(as_numbers(column, name, rows=rows, hint=hint), name, family, rows)
    used = column if len(column.levels) == 2 else used
    if len(used.levels) != 2:
        raise InputError(
            f"{name} must have two values, but it has {len(used.levels)}: {listing([*map(repr, used.levels)])}."
        )
    return used.codes.astype(float), repr(used.levels[1])


def observations(
    y: Floats, name: str, options: Mapping[str, RowOption], family: Family, rows: Integers | None
) -> Observations:
    """Check the response of the kept `rows` against its family, and join it with the options."""
    values = {role: option.values if rows is None else option.values[rows] for role, option in options.items()}
    if (trials := values.get("trials")) is None:
        for ok, must, hint in family.support(y):
            require(ok, name, y, must, rows=rows, hint=hint)
    else:
        require((y >= 0) & (y <= trials), name, y, "lie between 0 and the number of trials", rows=rows)
        if not family.dispersion_name:
            require(trials == np.rint(trials), options["trials"].label, trials, "be a whole number", rows=rows)
            require(y == np.rint(y), name, y, "be a whole number", rows=rows, hint="With trials=, it counts successes.")
        y = y / trials
    if family.dispersion_name and (size := max(y.max(), -y.min())) and not 1e-140 < size < 1e140:
        raise InputError(f"{name} reaches {size:.3g}, whose square a floating-point number cannot hold. Rescale it.")
    if not values:
        return Observations(y)
    factors = [values[role] for role in ("weights", "precision", "trials") if role in values]
    offset, exposure = offset_and_exposure(values.get("offset"), values.get("exposure"), family)
    weight = reduce(np.multiply, factors) if factors else None
    return Observations(y, weight, offset, exposure, values.get("weights"), values.get("precision"), trials)


def offset_and_exposure(
    offset: Floats | None, exposure: Floats | None, family: Family
) -> tuple[Floats | None, Floats | None]:
    """Fold the exposure into the offset, where the link allows."""
    if exposure is None or family.link.name != "log":
        return offset, exposure
    return np.log(exposure) if offset is None else offset + np.log(exposure), None


def as_response_column(values: Any, name: str, length: int) -> Column:
    column = as_column(values, name)
    require_length(column, name, length, "X")
    return column
