"""An earlier fit's posterior as a prior, for data whose factors may have other levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorfit.arrays import Floats
from priorfit.errors import InputError, listing
from priorfit.priors.multivariate import MultivariateNormal


@dataclass(frozen=True, repr=False, eq=False)
class CarriedPrior(MultivariateNormal):
    """What `as_prior()` returns. `for_new` has the prior of a column that the fit did not have, by term or `"*"`."""

    for_new: Mapping[str, Any]
    base_levels: Mapping[str, Any]

    def entries(self, names: Sequence[str], terms: Mapping[str, Any], base_levels: Mapping[str, Any]) -> dict[Any, Any]:
        """Return a dict of priors for a model with these columns. Columns that it lacks are integrated out."""
        known, mean, cov = list(self.names or ()), self.means, self.cov
        for factor, base in base_levels.items():
            if str(old := self.base_levels.get(factor, base)) != str(base):
                known, mean, cov = self._rebased(known, mean, cov, factor, old, base)
        index = {name: position for position, name in enumerate(known)}
        if not (shared := [name for name in names if name in index]):
            raise InputError(
                f"The model has none of the columns of the fit that its prior came from: {listing(known)}."
            )
        order = [index[name] for name in shared]
        joint = dict(zip(shared, mean[order], strict=True)), cov[np.ix_(order, order)]
        entries: dict[Any, Any] = {tuple(shared): CarriedPrior(*joint, self.for_new, base_levels)}
        for term, positions in terms.items():
            if new := tuple(names[j] for j in positions if names[j] not in index and names[j] != "Intercept"):
                entries[new] = self.for_new.get(term, self.for_new["*"])
        return entries if terms else entries | {"*": self.for_new["*"]}

    def _rebased(
        self, known: list[str], mean: Floats, cov: Floats, factor: str, old: Any, new: Any
    ) -> tuple[list[str], Floats, Floats]:
        """Measure a factor's effects from another base level, in every term that has them."""
        start, places = f"{factor}[T.", dict[tuple[str, str], list[int]]()
        for position, name in enumerate(known):
            before, found, rest = f":{name}".partition(f":{start}")
            if found:
                after = rest[rest.index("]:") + 1 :] if "]:" in rest else ""
                places.setdefault((before, after), []).append(position)
        known = list(known)
        for (before, after), levels in places.items():
            if (name := f"{before}:{start}{new}]{after}"[1:]) not in known:
                prior = self.for_new.get(factor)
                vague = 100 * np.sqrt(np.max(mean[levels] ** 2 + cov.diagonal()[levels]))
                levels.append(len(known))
                known.append(name)
                mean, cov = np.append(mean, getattr(prior, "loc", 0.0)), np.pad(cov, (0, 1))
                cov[-1, -1] = getattr(prior, "scale", vague) ** 2
            pivot, change = known.index(name), np.eye(len(known))
            change[levels, pivot] = -1
            if (lower := (before + after)[1:] or "Intercept") in known:
                change[known.index(lower), pivot] = 1
            known[pivot] = f"{before}:{start}{old}]{after}"[1:]
            mean, cov = change @ mean, change @ cov @ change.T
        return known, mean, cov


def spelled_out(prior: Any, layout: Any, base_levels: Callable[[], Mapping[str, Any]]) -> Any:
    """Replace a carried prior, given alone or as `"*"`, by its entries."""
    own = dict(prior) if isinstance(prior, dict) else {"*": prior}
    if not isinstance(carried := own.pop("*", None), CarriedPrior):
        return prior
    return carried.entries(layout.names, layout.terms, base_levels()) | own
