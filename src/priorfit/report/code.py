"""The Python that makes a fit again. Whatever holds a value for each row appears only as a variable's name."""

import re
from collections.abc import Mapping
from typing import Any

from priorfit.distributions.estimate import Estimate
from priorfit.model.model import Model
from priorfit.priors import MultivariateNormal, Prior


def regression_code(model: Model, prior: Any) -> str:
    """`prior` is as it was stated, or `...` if that is not known."""
    description, family, base = model.description, model.family, model.training.problem.base or model.training.problem
    arguments = [repr(description.formula), "data"] if description.formula else ["X", "y"]
    options = {
        "link": family.link.name != family.default_link and repr(family.link.name),
        "prior": prior is not None and _prior(prior),
        "known": model.known and repr(dict(model.known)),
        **{role: repr(name) if name else role for role, name in description.options.items()},
        "intercept": not (description.formula or base.layout.has_intercept) and "False",
    }
    return _call("glm", [*arguments, repr(family.name)], options)


def distribution_code(estimate: Estimate, is_grouped: bool) -> str:
    model, rows, pool = estimate.model, estimate.description(), estimate.pool
    learned = {} if pool is None else pool.population.others(pool.mode)
    known = {name: value for name, value in model.known.items() if name not in (*learned, *model.assumed)}
    prior = "learn" if pool else ... if model.by_group else model.joint or dict(model.priors)
    given = {"weights": rows.weights, model.family.size_name or "": rows.size}
    given |= {"censored": rows.censoring, "truncated": rows.truncation}
    options = {
        "prior": prior and _prior(prior),
        "known": known and repr(known),
        **{name: values is not None and name for name, values in given.items()},
        "by": is_grouped and "groups",
    }
    name = model.family.name
    code = _call("fit", [name if "." in name else repr(name), "values"], options)
    return "import scipy.stats\n" * ("." in name) + code


def _call(function: str, arguments: list[str], options: Mapping[str, Any]) -> str:
    arguments = [*arguments, *(f"{name}={text}" for name, text in options.items() if text)]
    call = f"fit = pf.{function}({', '.join(arguments)})"
    if len(call) > 90:
        call = "\n    ".join([f"fit = pf.{function}(", *(f"{argument}," for argument in arguments)]) + "\n)"
    return f'import priorfit as pf\n\n{call}\nfit.report("report.html")'


def _prior(prior: Any) -> str:
    """One that cannot be written out in full becomes a variable too."""
    if isinstance(prior, Mapping):
        return "{" + ", ".join(f"{name!r}: {_prior(one)}" for name, one in prior.items()) + "}"
    if not isinstance(prior, Prior):
        return "prior" if prior is ... else repr(prior)
    text = prior.describe(12)
    if "..." in text or isinstance(prior, MultivariateNormal):
        return "prior"
    return re.sub(r"(^|[ =])([A-Z]\w+\()", r"\1pf.\2", text)
