"""Dealing rows into the folds of a cross-validation."""

import numpy as np

from priorfit.arrays import Integers
from priorfit.errors import InputError
from priorfit.model.training import Training
from priorfit.priors import Learn


def deal(training: Training, request: Learn) -> Integers:
    """Return each row's fold. Groups stay whole; otherwise each class, or the zeros, is spread evenly."""
    generator, y = np.random.default_rng(request.seed), training.problem.rows.response().y
    if request.groups is not None:
        codes, count = training.origin.label_codes(request.groups, "groups")
        return np.asarray(generator.permutation(count)[codes] % request.folds)
    if len(y) < 3:
        raise InputError(f"Cross-validation needs at least 3 rows, not {len(y)}.")
    shuffled, folds = generator.permutation(len(y)), np.empty(len(y), dtype=int)
    is_discrete = training.likelihood.family.is_binary or training.likelihood.family.has_classes
    keys = y[shuffled] if is_discrete else y[shuffled] == 0
    folds[shuffled[np.argsort(keys, kind="stable")]] = np.arange(len(y)) % request.folds
    return folds
