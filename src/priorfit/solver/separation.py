"""The exact test for a likelihood that keeps rising along some direction. It runs only on a fit that looks that way.

Such a direction leaves the eta of every ordinary row alone, and moves rows with an extreme response (no event, say)
only toward that extreme. The fit so far says which rows those can be; a linear program then settles it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from priorfit.arrays import Floats, Mask
from priorfit.data.observations import Observations
from priorfit.design.accumulator import GramAccumulator
from priorfit.design.gram import Gram, as_dense
from priorfit.design.rows import Chunk, Rows
from priorfit.errors import NoEstimateError, listing
from priorfit.likelihood.family import Family
from priorfit.likelihood.links import Curvature
from priorfit.solver.problem import USE_A_PRIOR, Problem
from priorfit.solver.rank import null_space
from priorfit.solver.starts import average

_MOST_COLUMNS_TO_PRUNE = 40
_CLEAR_MARGIN = 1e-5


class SeparationError(NoEstimateError):
    pass


def refuse_separation(problem: Problem, family: Family, coef: Floats) -> None:
    """Raise if the loss on these columns, which have no prior, has no minimum. Name as few as explain that."""
    rows, flat = problem.rows, np.ones(len(coef), dtype=bool)
    split = _split_classes(rows, family, coef) if family.has_classes else _split(problem, family, coef)
    if split is None:
        return
    ordinary, parts = split
    extreme = np.vstack(parts) if isinstance(parts[0], np.ndarray) else sparse.vstack(parts, format="csr")
    sizes = np.sqrt((ordinary.diagonal() + (extreme**2).sum(axis=0)) / rows.shape.rows)

    # A level with no events is the usual cause, and needs no linear program.
    pull, mass = np.abs(extreme.sum(axis=0)), abs(extreme).sum(axis=0)
    alone = flat & (ordinary.diagonal() == 0) & (mass > 0) & (pull >= mass * (1 - 1e-12))
    names = set(problem.names(alone))
    search = _Search(ordinary, extreme[abs(extreme) @ alone == 0], sizes, coef, _intercepts(problem))
    while (direction := search.smallest_direction(flat & ~alone)) is not None:
        names.update(problem.columns_in(direction[:, None], sizes))
        search.extreme = search.extreme[search.margins(direction) <= _CLEAR_MARGIN]
    if names:
        raise _error(problem, family, names)


def _intercepts(problem: Problem) -> list[int]:
    is_first = problem.base_columns(np.arange(problem.rows.shape.width)) == 0
    return [int(column) for column in np.flatnonzero(is_first & (problem.base or problem).layout.has_intercept)]


def _split(problem: Problem, family: Family, coef: Floats) -> tuple[Gram, list[Any]] | None:
    """Return `X' X` of the ordinary rows, and the extreme ones, signed; or None if no row is extreme."""
    rows, side = problem.rows, _extreme_side(problem, family, coef)
    if not rows.sum(lambda chunk: np.count_nonzero(side(chunk))):
        return None
    return rows.gram(lambda chunk: 1.0 * (side(chunk) == 0)), rows.each(lambda chunk: _signed_rows(chunk, side(chunk)))


def _split_classes(rows: Rows, family: Any, coef: Floats) -> tuple[Gram, list[Any]] | None:
    """Do the same where each row takes part in several contests between classes."""

    def of_chunk(chunk: Chunk) -> tuple[Gram, list[Any]]:
        block: Any = chunk.x
        ordinary, extreme = GramAccumulator(rows.shape), []
        for mixture, pull in family.contests(chunk.observed, chunk.predictor(coef)):
            is_extreme, design = (pull < 1e-4) & mixture.any(axis=1), block.combined(mixture)
            ordinary.add(design, 1.0 * ~is_extreme)
            extreme.append(design.matrix()[is_extreme])
        return ordinary.result(), extreme

    grams, parts = zip(*rows.each(of_chunk), strict=True)
    extreme = [part for chunk in parts for part in chunk]
    return (sum(grams[1:], grams[0]), extreme) if any(part.shape[0] for part in extreme) else None


def _extreme_side(problem: Problem, family: Family, coef: Floats) -> Callable[[Chunk], Floats]:
    """Return a function that gives each row's open side if the fit has pushed it far that way, and otherwise 0."""
    mean = np.array([0.5 if family.is_binary else abs(average(problem.rows, family).response) or 1.0])
    usual = abs(family.terms(Observations(np.zeros(1)), family.link.predictor(mean), Curvature.NONE)[1][0])

    def side(chunk: Chunk) -> Floats:
        slope = family.terms(chunk.observed, chunk.predictor(coef), Curvature.NONE)[1]
        sides: Floats = family.open_side(chunk.observed.y) * (np.abs(slope) < 1e-3 * usual) * 1.0
        return sides

    return side


def _signed_rows(chunk: Chunk, side: Floats) -> Any:
    signed = chunk.x.matrix()[side != 0] * side[side != 0, None]
    return signed if isinstance(signed, np.ndarray) else signed.tocsr()


@dataclass
class _Search:
    ordinary: Gram
    extreme: Any  # each row is signed so that a separating direction gives it a margin of at least 0
    sizes: Floats
    guess: Floats
    intercepts: list[int]

    def margins(self, direction: Floats) -> Floats:
        return np.asarray(self.extreme @ direction / np.linalg.norm(direction * self.sizes))

    def smallest_direction(self, columns: Mask) -> Floats | None:
        """Return a separating direction from which no column can be left out, if there is any."""
        best = self._direction(columns) if self.extreme.shape[0] else None
        if best is None:
            return None
        shares = np.abs(best) * self.sizes
        ranked = [j for j in np.argsort(-shares) if shares[j] > 1e-9 * shares.max() and j not in self.intercepts]

        def within(chosen: list[int]) -> Floats | None:
            mask = np.zeros(len(columns), dtype=bool)
            mask[self.intercepts + chosen] = True
            return self._direction(mask & columns)

        for count in (1, 2, 4, 8, 16, _MOST_COLUMNS_TO_PRUNE):
            if (found := within(chosen := ranked[:count])) is not None:
                for column in reversed(chosen):
                    if (smaller := within(rest := [j for j in chosen if j != column])) is not None:
                        found, chosen = smaller, rest
                return found
        return best

    def _direction(self, columns: Mask) -> Floats | None:
        basis = null_space(self.ordinary, columns)
        if not basis.size:
            return None
        sizes = np.where(self.sizes > 0, self.sizes, 1.0)[:, None]
        basis[columns] = np.linalg.qr((basis * sizes)[columns])[0] / sizes[columns]
        used = np.flatnonzero(columns)
        margins = as_dense(self.extreme[:, used] @ basis[used])
        guess = (self.guess * sizes[:, 0] ** 2) @ basis
        amounts = _feasible_ray(margins[np.abs(margins).max(axis=1) > _CLEAR_MARGIN / 100], guess)
        if amounts is None or not self.margins(basis @ amounts).max() > _CLEAR_MARGIN:
            return None
        return basis @ amounts


def _feasible_ray(margins: Floats, guess: Floats) -> Floats | None:
    """Find `u` with `margins @ u >= 0`, and not all 0. Constraints join the program only once they are violated."""
    if not len(margins):
        return None
    margins = margins / np.linalg.norm(margins, axis=1, keepdims=True)
    slack = margins @ guess
    if slack.min() > 0:
        return guess
    batch, gain = 200 + 4 * len(guess), margins.mean(axis=0)
    active = np.argsort(slack)[:batch]
    while True:
        ray = optimize.linprog(-gain, -margins[active], np.zeros(len(active)), bounds=(-1, 1)).x
        if ray is None or (slack := margins @ ray).max() < _CLEAR_MARGIN:
            return None
        violated = np.setdiff1d(np.flatnonzero(slack < -1e-9), active)
        if not len(violated):
            return np.asarray(ray)
        active = np.concatenate([active, violated[np.argsort(slack[violated])[:batch]]])


def _error(problem: Problem, family: Family, found: set[str]) -> SeparationError:
    layout = problem.layout
    intercepts = problem.names(np.isin(np.arange(problem.rows.shape.width), _intercepts(problem)))
    names = [name for name in layout.names if name in found and (name not in intercepts or found <= set(intercepts))]
    shown = names
    for term, positions in layout.terms.items():
        columns = {layout.names[position] for position in positions if position < layout.width}
        if len(columns) > 1 and columns <= found:  # as when it is the base level that has no events
            shown = [term, *(name for name in shown if name not in columns)]
    outcome = f"whether {problem.response} is {'an event' if family.is_binary else 'zero'}"
    outcome = f"which class {problem.response} is" if family.has_classes else outcome
    verb, subject = ("predicts", "its coefficient") if len(shown) == 1 else ("predict", "their coefficients")
    return SeparationError(
        f"No finite maximum-likelihood estimate exists: {listing(shown)} {verb} perfectly, on some or all rows, "
        f"{outcome} (separation), so {subject} would be infinite. Use {USE_A_PRIOR}.",
        names,
    )
