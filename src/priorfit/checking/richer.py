"""Leave-one-out for richer models, all in two passes: each is one Newton step away from the fit."""

from typing import NamedTuple

import numpy as np
from scipy import special

from priorfit.arrays import Floats
from priorfit.checking.additions import Addition, Features
from priorfit.checking.loo import Trial
from priorfit.checking.stepping import step_without, unit_deviance, weight_left_out
from priorfit.design.rows import Chunk

_RIDGE = 0.02  # in rows' worth of information: it settles the columns that the model already spans
_LENGTHS = (1.0, 0.5, 0.2)  # a full step can overshoot, where the mean is exponential in eta


class Richer(NamedTuple):
    addition: Addition
    gain: float  # the fall in the total held-out deviance
    error: float  # its paired standard error
    base: float  # the total that it fell from
    chance: float  # of so large a score statistic if the model is right, among all the additions of its kind


def richer_models(trial: Trial, noise: float | None) -> list[Richer]:
    """Try the likeliest additions. `noise` is the dispersion, or None if each model is to estimate its own."""
    features, stepper, n = Features(trial), trial.stepper, float(trial.copies.sum())
    left = n - trial.mode.edf
    additions, curves, pairs = features.shortlist(list(trial.problem.layout.terms), max(left / 3, 2))
    if not additions:
        return []
    wanted = np.unique([k for addition in additions for term in addition.terms for k in term.features])
    ends = np.cumsum([addition.width for addition in additions])
    spans = [slice(end - addition.width, end) for end, addition in zip(ends, additions, strict=True)]

    def columns_of(chunk: Chunk) -> Floats:
        values = features.of(chunk, wanted)
        return np.vstack([addition.columns(values) for addition in additions])

    def products(chunk: Chunk) -> Floats:
        (_, slope, bend), z = stepper.terms(chunk), columns_of(chunk)
        bent = chunk.observed.weighted(bend)[:, None] * z.T
        return np.vstack([chunk.x.transposed_times(bent), z @ bent, z @ chunk.observed.weighted(slope)])

    cross, own, (pull,) = np.split(stepper.rows.sum(products), [-ends[-1] - 1, -1])
    explained = stepper.factor.solve(cross)
    unexplained = own - cross.T @ explained
    ridge = (_RIDGE / n + 1e-10) * np.abs(own.diagonal()) + 1e-300
    roots = [_inverse_root(unexplained[span, span], ridge[span]) for span in spans]
    amounts = [-root @ pull[span] for root, span in zip(roots, spans, strict=True)]
    is_usable = ~trial.is_alone & np.isfinite(trial.steps.deviance)

    def gains(chunk: Chunk) -> Floats:
        """Return the sum of the rows' gains and of their squares, for each addition and length of step."""
        (eta, slope, bend), rows, weight = stepper.terms(chunk), chunk.positions, weight_left_out(chunk.observed)
        residual = columns_of(chunk) - chunk.x.times(explained).T
        whitened = [root @ residual[span] for root, span in zip(roots, spans, strict=True)]
        shift = np.array([amount @ z for amount, z in zip(amounts, whitened, strict=True)])
        variance = trial.steps.variance[rows] + np.array([np.einsum("ij,ij->j", z, z) for z in whitened])
        move, _ = step_without(variance, weight * (slope + bend * shift), weight * bend)
        start, copies, sums = trial.steps.eta[rows], trial.copies[rows], []
        for change in eta + shift + move - start:
            for length in lengths:
                deviance = unit_deviance(stepper.family, chunk.observed, start + length * change)
                gain = np.where(is_usable[rows], trial.steps.deviance[rows] - deviance, 0)
                sums.append([copies @ gain, copies @ gain**2])
        return np.reshape(sums, (len(additions), len(lengths), 2))

    lengths = _LENGTHS[:1] if stepper.family.is_quadratic else _LENGTHS
    base, found = float(trial.copies[is_usable] @ trial.steps.deviance[is_usable]), []
    pearson = trial.mode.loss.pearson(trial.mode.coef)
    for addition, sums, amount, root, span in zip(
        additions, stepper.rows.sum(gains), amounts, roots, spans, strict=True
    ):
        gain, squares = sums[np.argmax(sums[:, 0])]
        score, width = float(amount @ amount), max(float(np.trace(root @ unexplained[span, span] @ root.T)), 1.0)
        if noise is None:
            rest = max(pearson - score, 1e-3 * pearson) if stepper.family.is_quadratic else pearson
            chance = special.fdtrc(width, left - width, score / width / (rest / (left - width)))
        else:
            chance = special.chdtrc(width, score / noise)
        rivals = (curves if addition.degree else pairs) * (1 + bool(curves and pairs))
        found.append(
            Richer(addition, gain, np.sqrt(max(squares - gain**2 / n, 0) * n / (n - 1)), base, chance * rivals)
        )
    return found


def _inverse_root(information: Floats, ridge: Floats) -> Floats:
    """Return R such that `R' R` is the inverse of the information plus the ridge, where that is positive."""
    scale = 1 / np.sqrt(ridge)
    values, vectors = np.linalg.eigh(np.nan_to_num(information * scale * scale[:, None]))
    return np.asarray(vectors.T * scale * np.where(values > 1e-2, 1 / np.sqrt(values + 1), 0)[:, None])
