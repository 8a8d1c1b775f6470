"""The exact posterior, in coordinates where its Gaussian approximation is standard Normal.

The last coordinate picks a node of the hyperparameters, and the others are standardised by that node's Gaussian. So a
prior's scale can shrink to nothing without making a funnel.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from priorfit.arrays import Floats, Integers
from priorfit.data.threads import map_items, slices
from priorfit.inference.uncertainty.batches import log_jeffreys, losses
from priorfit.inference.uncertainty.gaussians import Gaussians
from priorfit.inference.uncertainty.nodes import Nodes
from priorfit.inference.uncertainty.sites import awkward_columns, prior_spans

_MOST_BOUNCES = 200


class Landscape:
    def __init__(self, gaussians: Gaussians, nodes: Nodes, reads_rows: bool) -> None:
        """Unless it `reads_rows`, the loss is its quadratic expansion."""
        self._gaussians, self._reads_rows = gaussians, reads_rows
        self.settings = [node.setting for node in nodes.gaussians]
        self._means = np.array([node.mean for node in nodes.gaussians])
        self._dispersions = np.array([setting.dispersion for setting in self.settings])
        identity = np.eye(self._means.shape[1])
        self._roots = np.array([node.factor.draw(identity) * node.setting.dispersion**0.5 for node in nodes.gaussians])
        shares = nodes.weights**0.8 / np.sum(nodes.weights**0.8)
        self._edges = special.ndtri(np.cumsum(shares)[:-1])
        evidence = np.array([node.log_evidence for node in nodes.gaussians])
        # A node's quadrature weight is its weight less its approximate evidence, which the sampler works out afresh.
        self._constants = np.log(nodes.weights / shares) - evidence + np.linalg.slogdet(self._roots)[1]
        self._constants += [setting.log_constant for setting in self.settings]
        hyperparameters, basis = gaussians.hyperparameters, gaussians.model.mode.basis
        self._widths = np.array([hyperparameters.widths(setting.ratios) for setting in self.settings])
        self._centre = np.zeros(len(identity)) + hyperparameters.penalty.centre
        awkward = awkward_columns(hyperparameters.penalty)
        centres, scales = prior_spans(hyperparameters.penalty, awkward)
        self._centre[awkward] = np.where(scales < np.inf, centres, self._centre[awkward])
        self._unwhitening = None
        if basis.whitening is not None:
            self._unwhitening = block_diag(basis.whitening, np.eye(len(identity) - len(basis.whitening)))
        self._corners = corners = self.settings[0].penalty.corners
        self._bounded = np.flatnonzero(np.isfinite([corners.lower, corners.upper]).any(axis=0) if corners else [])
        self._normals = self._roots[:, self._bounded]
        self._overlaps = self._normals @ self._normals.mT

    def node_of(self, points: Floats) -> Integers:
        return np.searchsorted(self._edges, points[:, -1])

    def _members(self, node: Integers) -> Iterator[tuple[int, Integers]]:
        order = np.argsort(node, kind="stable")
        present, starts = np.unique(node[order], return_index=True)
        return zip(present.tolist(), np.split(order, starts[1:]), strict=True)

    def _times(self, matrices: Floats, node: Integers, vectors: Floats) -> Floats:
        """Multiply each vector by its node's matrix."""
        if len(matrices) > 1 and len(node) * matrices[0].size < 10_000 * len(matrices):
            return np.asarray(np.einsum("kij,kj->ki", matrices[node], vectors))
        result = np.empty((len(node), matrices.shape[1]))
        for k, members in self._members(node):
            result[members] = vectors[members] @ matrices[k].T
        return result

    def coefficients(self, points: Floats) -> Floats:
        node = self.node_of(points)
        return np.asarray(self._means[node] + self._times(self._roots, node, points[:, :-1]))

    def watched(self, points: Floats) -> Floats:
        return np.asarray(self._gaussians.model.mode.basis.matrix @ self.coefficients(points).T).T

    def landmarks(self) -> list[tuple[Floats, Floats]]:
        """Return a centre and a root for each place where heavy tails may put a mode of their own."""
        mode, tails, node = (
            self._gaussians.model.mode,
            self.settings[0].penalty.tails,
            self.node_of(np.zeros((1, 1)))[0],
        )
        if tails is None:
            return []
        mean, root, identity = self._means[node], self._roots[node], np.eye(len(mode.coef) + 1)
        modes = [mode.coef] + ([mode.rival.coef] if mode.rival else [])
        found = [(np.append(np.linalg.solve(root, coef - mean), 0), identity) for coef in modes[: 2 * len(modes) - 2]]
        spreads = np.linalg.norm(root, axis=1)
        distances, narrowness = (tails.centre - mean) / spreads, tails.reach / spreads
        for column in np.flatnonzero((tails.weight > 0) & (narrowness < 0.3) & (np.abs(distances) < 7))[:8]:
            axis = np.append(root[column] / spreads[column], 0)
            found.append((distances[column] * axis, identity - (1 - 2 * narrowness[column]) * np.outer(axis, axis)))
        return found

    def log_density(self, points: Floats) -> Floats:
        rows = self._gaussians.rows
        if not rows.is_small or len(points) * rows.shape.rows < 200_000:
            return self._evaluate(points, False)[0]
        halves = slices(len(points), -(-len(points) // 2))
        return np.concatenate(map_items(lambda half: self._evaluate(points[half], False)[0], halves))

    def with_force(self, points: Floats) -> tuple[Floats, Floats]:
        return self._evaluate(points, True)

    def _evaluate(self, points: Floats, with_force: bool) -> tuple[Floats, Floats]:
        node, coef, force = self.node_of(points), self.coefficients(points), np.zeros(points.shape)
        value, gradient = self._likelihood(node, coef, with_force)
        prior, pull = self._prior(node, coef)
        value, gradient = value + prior, gradient + pull
        if self._corners is not None and len(self._bounded):
            value[((coef < self._corners.lower) | (coef > self._corners.upper)).any(axis=1)] = np.inf
        if with_force:
            force[:, :-1] = -self._times(self._roots.mT, node, gradient)
        return np.fmax(self._constants[node] - value - points[:, -1] ** 2 / 2, -np.inf), force

    def _prior(self, node: Integers, coef: Floats) -> tuple[Floats, Floats]:
        """Widening a prior is the same as drawing the coefficients in toward its centre."""
        penalty, widths = self._gaussians.hyperparameters.penalty, self._widths[node]
        if self._unwhitening is not None:
            coef = coef @ self._unwhitening.T
        if self._gaussians.model.learned:
            coef = self._centre + (coef - self._centre) / widths
        pull = penalty.plus_gradient(np.zeros(coef.shape), coef)
        if penalty.corners is not None:
            pull += penalty.corners.rate * np.sign(coef - penalty.corners.centre)
        pull /= widths
        return penalty.value(coef), pull if self._unwhitening is None else pull @ self._unwhitening

    def _likelihood(self, node: Integers, coef: Floats, with_gradient: bool) -> tuple[Floats, Floats]:
        gaussians = self._gaussians
        if not self._reads_rows:
            value, gradient = gaussians.expansion.at(coef)
            value += (coef - gaussians.expansion.coef) @ gaussians.tilt
        else:
            value, gradient, jeffreys = np.empty(len(coef)), np.zeros(coef.shape), np.zeros(len(coef))
            runs = self._members(node) if gaussians.hyperparameters.has_theta else [(0, np.arange(len(node)))]
            for family, run in groupby(runs, lambda entry: self.settings[entry[0]].family):
                members = np.concatenate([part for _, part in run])
                value[members], found = losses(gaussians.rows, family, coef[members], with_gradient)
                if with_gradient:
                    gradient[members] = found
                if gaussians.has_jeffreys:
                    jeffreys[members] = log_jeffreys(gaussians.rows, family, coef[members])
            value -= jeffreys * self._dispersions[node]
        return value / self._dispersions[node], (gradient + gaussians.tilt) / self._dispersions[node, None]

    def drifted(self, points: Floats, velocity: Floats, times: Floats) -> tuple[Floats, Floats]:
        if self._corners is None or not len(self._bounded):
            return points + times * velocity, velocity
        lower, upper = self._corners.lower[self._bounded], self._corners.upper[self._bounded]
        node, points, velocity, left = self.node_of(points), points.copy(), velocity.copy(), times[:, 0].copy()
        places = self._means[node][:, self._bounded] + self._times(self._normals, node, points[:, :-1])
        speeds, moving = self._times(self._normals, node, velocity[:, :-1]), np.arange(len(points))
        for _ in range(_MOST_BOUNCES):
            waits = (np.where(speeds > 0, upper, lower) - places) / np.where(speeds == 0, -1e-300, speeds)
            wall, wait = waits.argmin(axis=1), waits.min(axis=1)
            span = np.fmin(wait, left)
            points[moving] += span[:, None] * velocity[moving]
            hit, places, left = wait < left, places + span[:, None] * speeds, left - span
            moving, node, wall, places, speeds, left = (
                part[hit] for part in (moving, node, wall, places, speeds, left)
            )
            if not len(moving):
                break
            push = 2 * speeds[np.arange(len(wall)), wall] / self._overlaps[node, wall, wall]
            velocity[moving, :-1] -= push[:, None] * self._normals[node, wall]
            speeds -= push[:, None] * self._overlaps[node, wall]
        points[moving, :-1] = np.nan  # it is rejected
        return points, velocity
