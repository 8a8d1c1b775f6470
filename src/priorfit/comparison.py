"""`pf.compare`: rank fits to the same rows by how well each predicts a row that it has not seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from priorfit.errors import InputError
from priorfit.results.held_out import HeldOut

_CLEARLY = 2.0  # standard errors


def compare(fits: Mapping[str, Any]) -> Any:
    """Return a frame with a row for each fit, best first.

    `loo` is the leave-one-out log-likelihood. `difference` is how far that lies below the best, and `se` is the
    difference's paired standard error. `verdict` calls a fit worse only if it is lower by more than two of those, and
    by more than 2. `log_evidence` is NaN unless every parameter of every fit has a proper prior.
    """
    import pandas as pd

    scored = _scored(fits)
    names = sorted(scored, key=lambda name: -scored[name].total)
    best = scored[names[0]]
    with np.errstate(all="ignore"):
        differences = np.array([scored[name].total - best.total for name in names])
        errors = np.array([_paired_error(scored[name], best) for name in names])
    # On a difference of a unit or two, the standard error itself is too unreliable to go by.
    is_worse = (-differences > _CLEARLY * np.fmax(errors, 1)).tolist()
    verdicts = ["worse" if worse else f"cannot be told apart from {names[0]}" for worse in is_worse]
    verdicts[0] = "best" if all(is_worse[1:]) else "best, but not clearly"
    evidence = np.array([scored[name].log_evidence for name in names])
    columns = {
        "loo": [scored[name].total for name in names],
        "difference": differences,
        "se": errors,
        "aic": [fits[name].aic for name in names],
        "log_evidence": evidence if np.isfinite(evidence).all() else np.nan,
        "verdict": verdicts,
    }
    return pd.DataFrame(columns, index=names)


def _scored(fits: Mapping[str, Any]) -> dict[str, HeldOut]:
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("compare takes a dict from names to fits, such as {'gamma': pf.fit('gamma', y), ...}.")
    scored = {}
    for name, fit in fits.items():
        if not hasattr(fit, "_held_out"):
            raise InputError(
                f"compare takes fits of a distribution to one sample, but {name!r} is a {type(fit).__name__}."
            )
        scored[name] = fit._held_out()
    (first_name, first), *others = scored.items()
    for name, other in others:
        if not first.has_rows_of(other):
            raise InputError(f"{first_name!r} and {name!r} were fitted to different rows, so they cannot be compared.")
        if first.is_discrete != other.is_discrete:
            raise InputError(
                f"Of {first_name!r} and {name!r}, one is discrete and one continuous. "
                "A probability and a density cannot be compared."
            )
    return scored


def _paired_error(one: HeldOut, other: HeldOut) -> float:
    gaps, n = one.scores - other.scores, one.weights.sum()
    if one is other:
        return 0.0
    squares = one.weights @ (gaps - one.weights @ gaps / n) ** 2
    return float(np.sqrt(squares * n / (n - 1))) if n > 1 else np.nan
