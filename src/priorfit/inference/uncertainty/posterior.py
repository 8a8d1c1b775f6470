"""Choosing how to get a regression's posterior: exactly, by a checked approximation, or by sampling."""

import math

import numpy as np

from priorfit.arrays import Floats
from priorfit.data.threads import own_cores
from priorfit.errors import NoEstimateError, listing
from priorfit.inference.uncertainty.batches import seconds_a_point
from priorfit.inference.uncertainty.draws import Draws
from priorfit.inference.uncertainty.expansion import Misfit, probe
from priorfit.inference.uncertainty.factors import LARGEST_STORED, loosely_solved, seconds_a_factor
from priorfit.inference.uncertainty.gaussians import Gaussians
from priorfit.inference.uncertainty.hyperparameters import Hyperparameters, is_quasi
from priorfit.inference.uncertainty.landscape import Landscape
from priorfit.inference.uncertainty.lines import lines_of, shapes_of
from priorfit.inference.uncertainty.mixture import Mixture
from priorfit.inference.uncertainty.nodes import Nodes, nodes_of
from priorfit.inference.uncertainty.summaries import Noise, Posterior
from priorfit.model.model import Model
from priorfit.posterior.chains import run_chains
from priorfit.posterior.importance import importance_sample
from priorfit.posterior.weights import resampled

_SECONDS = 4.0  # nominal, for sampling
_CHEAP = 1e-5  # for one evaluation
_FIRM_EDF = 100  # with fewer, a learned scale may be a sixth larger or smaller
_FEWEST_EVALUATIONS = 20_000
_WIDEST_WEIGHTED = 120
_ROUGHNESS = 0.12  # below this spread of the probes' steps, in standard deviations, an end is within 3% of the width
_GOAL = 0.011  # for an end's Monte Carlo error, as a share of the width
_ROUGH = 0.03


def is_student(model: Model) -> bool:
    penalty = model.mode.penalty
    is_flat = penalty.is_flat or bool(penalty.jeffreys)
    return model.family.is_quadratic and is_flat and model.training.likelihood.dispersion is None


def posterior_of(model: Model, effort: float = 1.0) -> Posterior:
    """A lower `effort` saves time where many posteriors are needed, at the price of more Monte Carlo error."""
    if math.isnan(model.dispersion):
        raise NoEstimateError(
            f"There are no more rows than columns, so {model.family.dispersion_name} and the posterior are unknown. "
            "Give its value in known=."
        )
    if is_student(model) or not model.dispersion:
        noise = Noise.of([Hyperparameters(model, model.mode.loss.rows).fitted], np.ones(1))
        return Mixture("exact (Student's t)", noise, model.mode.coef[None], [model.factor], model.n - model.edf)
    with model.mode.loss.rows.cores():
        gaussians = Gaussians(model)
        fitted, misfit, rough = gaussians.fitted, None, np.zeros(0, dtype=bool)
        shape, reads_rows = gaussians.rows.shape, False
        if not (model.family.is_quadratic or is_quasi(model.family)):
            is_cheap, misfit = seconds_a_point(shape) < _CHEAP, check(gaussians)
            rough = roughness(gaussians, misfit) > _tolerated(gaussians) / (1 + is_cheap)
            # The check sees one Gaussian only, so it is not relied on where sampling the others costs little.
            has_others = bool(fitted.sites or gaussians.hyperparameters.names)
            is_loose = any(scale.edf < _FIRM_EDF for scale in model.learned)
            reads_rows = bool(rough.any()) or model.mode.on_boundary or (is_cheap and has_others)
            reads_rows |= is_loose and seconds_a_point(shape) < 6 * _CHEAP
        seconds = 1e-7 * shape.width + 3e-10 * shape.width**2 + reads_rows * seconds_a_point(shape)
        seconds += (
            reads_rows
            * gaussians.has_jeffreys
            * 1e-9
            * shape.rows
            * shape.predictors**2
            * shape.width
            * (3 + shape.width / 10)
        )
        is_affordable = shape.width <= LARGEST_STORED and seconds * _FEWEST_EVALUATIONS <= _SECONDS * effort**0.5
        if (reads_rows or fitted.sites) and is_affordable and not is_quasi(model.family):
            gaussians.follows_mode = reads_rows and model.mode.penalty.is_normal and not model.mode.on_boundary
            evaluations = int(max(min(_SECONDS * effort / seconds, 400_000 * effort), _FEWEST_EVALUATIONS))
            with own_cores():
                return _sampled(gaussians, reads_rows, evaluations, _GOAL / effort**0.5)
        return _approximated(gaussians, misfit, int(rough.sum()), effort)


def _tolerated(gaussians: Gaussians) -> float:
    """Next to a corner, a posterior's tail reaches well past its Gaussian's, which is all that the probes see."""
    return _ROUGHNESS / 6 if gaussians.has_sites else _ROUGHNESS


def check(gaussians: Gaussians) -> Misfit:
    fitted = gaussians.fitted
    arguments = gaussians.expansion, gaussians.curvature, fitted.factor, fitted.setting.dispersion
    return probe(gaussians.rows, gaussians.model.family, *arguments)


def roughness(gaussians: Gaussians, misfit: Misfit) -> Floats:
    """Return the spread of the probes' steps in each reported coefficient, in its standard deviations."""
    matrix, fitted = gaussians.model.mode.basis.matrix, gaussians.fitted
    alone = Mixture("", Noise.of([fitted.setting], np.ones(1)), fitted.mean[None], [fitted.factor])
    steps = np.asarray(matrix @ misfit.steps.T) / alone.located(matrix)[1]
    return np.asarray(np.nan_to_num(np.sqrt(np.square(steps).mean(axis=1)), nan=np.inf))


def _over(nodes: Nodes) -> str:
    def named(names: list[str]) -> str:
        noise = [name for name in names[:1] if name in ("sigma", "dispersion", "theta")]
        scales = len(names) - len(noise)
        return listing(noise + [f"the learned scale{'s' * (scales > 1)}"] * (scales > 0))

    words = f", integrated over {named(nodes.integrated)}" if nodes.integrated else ""
    return words + (f", with {named(nodes.held)} held fixed to save time" if nodes.held else "")


def _sampled(gaussians: Gaussians, reads_rows: bool, evaluations: int, goal: float) -> Draws:
    nodes = nodes_of(gaussians, 1.0)
    landscape, generator = Landscape(gaussians, nodes, reads_rows), np.random.default_rng(0)
    width, found = len(gaussians.tilt) + 1, None
    if width <= _WIDEST_WEIGHTED:
        most = min(evaluations, 2_500_000 // width + 20_000)
        found = importance_sample(
            landscape.log_density, landscape.watched, width, most, goal, generator, landscape.landmarks()
        )
    method = "Pareto-smoothed importance sampling"
    if found is None or found.error > 2 * goal:
        count = int(np.clip(evaluations / 600, 32, 200))
        is_weighted = found is not None and found.weights.max() < 0.05
        if found is not None and is_weighted:
            starts = found.points[resampled(found.weights, count, generator)]
        else:
            starts = generator.standard_normal((count, width))
        for _ in range(30):
            if (is_inside := np.isfinite(landscape.log_density(starts))).all():
                break
            starts[~is_inside] *= 0.7
        chained = run_chains(landscape, starts, len(nodes.weights) > 1, evaluations, goal, generator)
        if found is None or chained.error < found.error:
            found, method = chained, "Hamiltonian Monte Carlo"
    kept = found.weights > 1e-12
    points, weights = found.points[kept], found.weights[kept]
    node = landscape.node_of(points)
    words = f"the posterior's, by {method}{_over(nodes)}"
    if not (reads_rows or gaussians.model.family.is_quadratic):
        words += ", with a likelihood that was checked to be Gaussian"
    if found.error > _ROUGH:
        words += f". They are rough: an end may be off by {min(2 * found.error, 1):.0%} of the width"
    noise = Noise.of(landscape.settings, np.bincount(node, weights, len(nodes.weights)))
    return Draws(words, noise, landscape.coefficients(points), weights, node)


def _approximated(gaussians: Gaussians, misfit: Misfit | None, failures: int, effort: float) -> Mixture:
    model, fitted, shape = gaussians.model, gaussians.fitted, gaussians.rows.shape
    seconds = effort * (1 + 4 * seconds_a_point(shape) + seconds_a_factor(shape))
    gaussians.follows_mode = bool(failures and model.learned) and model.mode.penalty.is_normal
    if 12 * len(gaussians.hyperparameters.names) * gaussians.seconds_each > seconds:
        gaussians.follows_mode = False
    nodes = nodes_of(gaussians, seconds)
    means, shapes = np.array([node.mean for node in nodes.gaussians]), None
    if misfit is not None:  # the mean of a skewed posterior is where the gradient is zero on average
        means -= loosely_solved(fitted.factor, misfit.gradient)
    if failures or fitted.sites:
        variances, rough = fitted.factor.inverse_diagonal(), np.empty(0, dtype=int)
        if misfit is not None:
            most = _tolerated(gaussians) ** 2 * fitted.setting.dispersion * variances
            rough = np.flatnonzero(~(misfit.steps.var(axis=0) < most))
        lines = lines_of(gaussians, fitted, rough, variances)
        if misfit is not None:  # a line has its own share of that shift in it
            means[:, lines.columns] += (variances * misfit.gradient)[lines.columns] * lines.shares
        shapes = shapes_of(fitted, model.mode.coef, lines, variances)
    if is_quasi(model.family):
        words = "Wald's, as a quasi family has no likelihood"
    elif failures:
        words = (
            f"approximate: Gaussian, corrected for skew in {failures:,} coefficients, as sampling would take too long"
        )
    elif fitted.sites:
        words = "approximate: the posterior's, by expectation propagation"
    elif model.family.is_quadratic:
        words = "the posterior's" if nodes.held or not fitted.factor.is_explicit else "the exact posterior's"
    else:
        words = "the posterior's, by a Gaussian approximation that passed its check"
    words += _over(nodes) + ("" if fitted.factor.is_explicit else ", with variances estimated from random probes")
    corners = fitted.setting.penalty.corners
    bounds = (corners.lower, corners.upper) if corners else (-math.inf, math.inf)
    noise = Noise.of([node.setting for node in nodes.gaussians], nodes.weights)
    return Mixture(words, noise, means, [node.factor for node in nodes.gaussians], shapes=shapes, bounds=bounds)
