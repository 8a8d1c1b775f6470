"""Half the deviance as a function of the coefficients. Value, gradient and curvature come from one pass."""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from priorfit.arrays import Floats
from priorfit.design.accumulator import GramAccumulator
from priorfit.design.gram import Gram
from priorfit.design.rows import Chunk, Rows
from priorfit.likelihood.family import Family
from priorfit.likelihood.links import Curvature


class Local(NamedTuple):
    """The loss near one point."""

    value: float
    gradient: Floats
    gram: Gram | None

    def __add__(self, other: Any) -> "Local":
        return Local(self.value + other.value, self.gradient + other.gradient, self.gram and self.gram + other.gram)


class Loss:
    def __init__(self, rows: Rows, family: Family) -> None:
        self.rows, self.family = rows, family
        self.witness: tuple[Floats, Local] | None = None  # the last point at which the rows were read
        self._constant_gram: Gram | None = None

    def at(self, coef: Floats, curvature: Curvature, rough: bool = False) -> Local:
        if not self.family.is_quadratic:
            return self._read(coef, curvature, rough)
        if self._constant_gram is None:
            local = self._read(coef, Curvature.OBSERVED, False)
            self._constant_gram = local.gram
            return local
        local = self._extrapolate(coef, self._constant_gram) or self._read(coef, Curvature.NONE, False)
        return local if curvature is Curvature.NONE else local._replace(gram=self._constant_gram)

    def _extrapolate(self, coef: Floats, gram: Gram) -> Local | None:
        """Evaluate a quadratic loss without reading the rows, unless too many digits would cancel."""
        if self.witness is None or self.rows.is_small:
            return None
        anchor, local = self.witness
        move = coef - anchor
        change = gram @ move
        value = local.value + float((local.gradient + 0.5 * change) @ move)
        return Local(value, local.gradient + change, None) if gram.diagonal() @ move**2 < 1e4 * value else None

    def _read(self, coef: Floats, curvature: Curvature, rough: bool) -> Local:
        family, shape = self.family, self.rows.shape

        def on_run(chunks: Iterable[Chunk]) -> Local:
            value: float = 0.0
            gradient: Any = None
            gram = None if curvature is Curvature.NONE else GramAccumulator(shape, rough)
            for chunk in chunks:
                observed = chunk.observed
                loss, slope, bend = family.terms(observed, chunk.predictor(coef), curvature)
                value += observed.total(loss)
                part = chunk.x.transposed_times(observed.weighted(slope))
                gradient = part if gradient is None else gradient + part
                if gram is not None and bend is not None:
                    gram.add(chunk.x, observed.weighted(bend))
            return Local(value, gradient, None if gram is None else gram.result())

        local = reduce(add, self.rows.map(on_run))
        self.witness = coef, local
        return local

    def value(self, coef: Floats) -> float:
        """Read the rows for the value alone."""
        return float(
            self.rows.sum(
                lambda c: c.observed.total(self.family.terms(c.observed, c.predictor(coef), Curvature.NONE)[0])
            )
        )

    def pearson(self, coef: Floats) -> float:
        """Return Pearson's chi-square."""
        if self.family.is_quadratic:
            return 2 * self.at(coef, Curvature.NONE).value
        return float(self.rows.sum(lambda c: c.observed.total(self.family.pearson(c.observed, c.predictor(coef)))))
