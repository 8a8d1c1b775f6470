"""The curves and interactions that a model might lack, and a quick screen for the likeliest."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from priorfit.arrays import Floats, Integers
from priorfit.checking.loo import Trial
from priorfit.design.gram import as_dense
from priorfit.design.moments import column_moments
from priorfit.design.rows import Chunk

LINEAR_PREDICTOR = "the linear predictor"
_MOST_FEATURES = 200
_WIDEST_TERM = 8  # a wider one is represented by its fitted effect
_SAMPLE_CELLS = 4_000_000
_CELLS_TO_TRY = 500_000
_FEWEST_COLUMNS, _MOST_COLUMNS = 24, 240


class Term(NamedTuple):
    name: str
    features: list[int]
    can_curve: bool


class Addition(NamedTuple):
    """More columns: a curve in one term's feature, or the products of two terms' features."""

    terms: tuple[Term, ...]
    degree: int = 0
    knots: Floats | None = None

    @property
    def width(self) -> int:
        if self.degree:
            return self.degree - 1 + (0 if self.knots is None else len(self.knots) - 1)
        return len(self.terms[0].features) * len(self.terms[1].features)

    def columns(self, features: Floats) -> Floats:
        """Return the columns as rows, from features that are rows too."""
        first = features[self.terms[0].features]
        if not self.degree:
            return (first[:, None] * features[self.terms[1].features]).reshape(self.width, -1)
        if self.knots is None:
            square = first * first
            return np.vstack([square - 1, (square - 3) * first][: self.degree - 1])
        # Bumps at the quantiles: unlike high powers, they leave an outlying row no leverage.
        distance = (first - self.knots[:-1, None]) / np.gradient(self.knots)[:-1, None]
        return np.asarray(np.exp(-0.5 * distance * distance))


class Features:
    """Standardised quantities of each row, from which additions are made."""

    def __init__(self, trial: Trial) -> None:
        self.terms, self._picker = _terms(trial)
        self._length = len(trial.copies)
        count = self._picker.shape[0]
        self._centre, self._scale = np.zeros((count, 1)), np.ones((count, 1))
        step = -(-self._length * count // _SAMPLE_CELLS)

        def sampled(chunk: Chunk) -> Floats:
            rows, observed = slice(-chunk.positions.start % step, None, step), chunk.observed
            _, slope, bend = trial.stepper.terms(chunk)
            terms = observed.weighted(slope), np.abs(observed.weighted(bend)), trial.copies[chunk.positions]
            return np.vstack([*(values[rows] for values in terms), self.of(chunk, rows=rows)])

        sample = np.hstack(trial.stepper.rows.each(sampled))
        (self._slope, self._bend, copies), values = sample[:3], sample[3:]
        self._centre = np.average(values, 1, copies, keepdims=True)
        spread = np.sqrt(np.average((values - self._centre) ** 2, 1, copies, keepdims=True))
        self._scale = np.where(spread > 0, 1 / spread, 0)
        self._sample, self._n = (values - self._centre) * self._scale, float(trial.copies.sum())

    def of(self, chunk: Chunk, wanted: Any = slice(None), rows: slice = slice(None)) -> Floats:
        """Return a row for each feature. Only the wanted ones are filled in."""
        matrix = chunk.x.matrix()[rows]
        picked = as_dense(self._picker[wanted] @ matrix.T)
        values = np.empty((len(self._centre), matrix.shape[0]))
        values[wanted] = (picked - self._centre[wanted]) * self._scale[wanted]
        return values

    def shortlist(self, present: Sequence[str], room: float) -> tuple[list[Addition], int, int]:
        """Return the likeliest additions of at most `room` columns, and how many curves and interactions there were."""
        curves = [curve for term in self.terms if term.can_curve for curve in self._curves(term) if curve.width <= room]
        taken = {frozenset(name.split(":")) for name in present}
        factors = [term for term in self.terms if term.name != LINEAR_PREDICTOR]
        pairs = [Addition(pair) for pair in combinations(factors, 2) if {pair[0].name, pair[1].name} not in taken]
        pairs = [pair for pair in pairs if pair.width <= room]
        budget = np.clip(_CELLS_TO_TRY // self._length, _FEWEST_COLUMNS, _MOST_COLUMNS) // 2
        chosen = []
        for additions, scores in ((curves, map(self._score, curves)), (pairs, self._scores_of_pairs(pairs))):
            widths = np.array([addition.width for addition in additions], dtype=int)
            order = np.argsort(-np.nan_to_num(np.sqrt(np.fromiter(scores, float)) - np.sqrt(widths)))
            chosen += [additions[k] for k in order[np.cumsum(widths[order]) - widths[order] < budget]]
        return chosen, len(curves), len(pairs)

    def _curves(self, term: Term) -> list[Addition]:
        values = self._sample[term.features[0]]
        values = np.sort(values[:: max(1, len(values) // 5000)])
        distinct = np.count_nonzero(np.diff(values) > 1e-9) + 1
        curves = [Addition((term,), degree) for degree in (2, 3) if degree < distinct]
        count = 6 if self._n < 150 else 10
        knots = np.unique(np.quantile(values, (np.arange(count + 1) + 0.5) / (count + 0.5)).round(6))
        return [*curves, Addition((term,), 1, knots)] if self._n >= 40 and distinct > 4 and len(knots) > 3 else curves

    def _score(self, curve: Addition) -> float:
        """Return the score statistic, allowing only for the intercept and the feature itself."""
        columns = np.vstack(
            [np.ones(len(self._bend)), self._sample[curve.terms[0].features], curve.columns(self._sample)]
        )
        gram, pull = (columns * self._bend) @ columns.T, columns @ self._slope
        root = linalg.cholesky(gram + 1e-9 * np.trace(gram) * np.eye(len(gram)), lower=True, check_finite=False)
        return (
            float(np.square(linalg.solve_triangular(root, pull, lower=True, check_finite=False)[2:]).sum())
            / self._noise
        )

    def _scores_of_pairs(self, pairs: list[Addition]) -> list[float]:
        """Return score statistics that allow only for the intercept. Two matrix products give them all."""
        sample, squares, total = self._sample, self._sample**2, self._bend.sum()
        means = (sample * self._bend) @ sample.T / total
        pull = (sample * self._slope) @ sample.T - means * self._slope.sum()
        information = (squares * self._bend) @ squares.T - total * means**2 + 1e-9 * total
        scores = (pull**2 / information / self._noise).tolist()
        return [sum(scores[j][k] for j in one.features for k in other.features) for (one, other), *_ in pairs]

    @property
    def _noise(self) -> float:
        return float(self._slope @ self._slope / self._bend.sum())


def _terms(trial: Trial) -> tuple[list[Term], Any]:
    """Return the main effects, largest first if they are too many, and the matrix that takes a row to its features."""
    problem, mode = trial.problem, trial.mode
    layout, width = problem.layout, problem.layout.width
    working, coef = problem.basis.in_reported_order(np.arange(width)), mode.basis.unwhitened(mode.coef)
    spans = {name: span for name, span in layout.terms.items() if ":" not in name and len(span)}
    if not layout.terms:
        columns: Any = range(layout.has_intercept, width)
        if len(columns) > _MOST_FEATURES:
            columns = np.sort(np.argsort(-_sizes(trial, coef)[working])[:_MOST_FEATURES])
        spans = {layout.names[j]: range(j, j + 1) for j in columns}
    elif len(spans) > _MOST_FEATURES:
        sizes = _sizes(trial, coef)[working]
        spans = dict(sorted(spans.items(), key=lambda item: -sizes[item[1]].max())[:_MOST_FEATURES])

    terms, parts = [], [(np.arange(width), coef)]
    if len(spans) > 1 and len(trial.copies) >= 10 * mode.edf:
        terms.append(Term(LINEAR_PREDICTOR, [0], True))
    for name, span in spans.items():
        own: Integers = working[span]
        new = [(own[[k]], np.ones(1)) for k in range(len(own))] if len(own) <= _WIDEST_TERM else [(own, coef[own])]
        # With few rows to a level, a row's own response would show through the fitted effect.
        if len(own) <= _WIDEST_TERM or len(trial.copies) >= 5 * len(own):
            terms.append(Term(name, list(range(len(parts), len(parts) + len(new))), len(own) == 1 or "poly(" in name))
            parts += new
    indices, values = map(np.concatenate, zip(*parts, strict=True))
    starts = np.cumsum([0, *(len(columns) for columns, _ in parts)])
    picker = sparse.csr_array((values, indices, starts), shape=(len(parts), width))
    if (whitening := mode.basis.whitening) is not None:
        size = len(whitening)
        head = linalg.solve_triangular(whitening, picker[:, :size].toarray().T).T
        picker = sparse.hstack([sparse.csr_array(head), picker[:, size:]], format="csr")
    return terms, picker


def _sizes(trial: Trial, coef: Floats) -> Floats:
    return np.abs(coef) * column_moments(trial.problem.rows).deviation
