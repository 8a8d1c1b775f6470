"""From groups of columns with priors to a penalty."""

from collections.abc import Sequence

import numpy as np

from priorfit.arrays import Floats, Mask
from priorfit.design.layout import Basis
from priorfit.objective.assignment import Group
from priorfit.objective.penalty import Penalty
from priorfit.priors import MultivariateNormal, Normal


def free_columns(groups: Sequence[Group], width: int) -> Mask:
    """Mark the reported columns with no prior in stated units."""
    free = np.ones(width, dtype=bool)
    for group in groups:
        free[group.positions] = isinstance(group.prior, str)
    return free


def penalty_of(groups: Sequence[Group], basis: Basis) -> Penalty:
    """Resolve priors whose scales are all numbers."""
    if not groups:
        return Penalty(basis.width)
    working = basis.in_reported_order(np.arange(basis.width))
    tightness, centre = np.zeros(basis.width), np.zeros(basis.width)
    roots: list[tuple[Floats, Floats, Floats]] = []
    for group in groups:
        columns, prior = working[group.positions], group.prior
        if isinstance(prior, Normal):
            tightness[columns], centre[columns] = np.reciprocal(prior.scale), prior.loc
        elif isinstance(prior, MultivariateNormal):
            root = prior.precision_root()
            roots.append((columns, root, root @ prior.means))
    if not roots:
        return Penalty(basis.width, tightness, centre)
    reach = max(int(columns.max()) for columns, _, _ in roots) + 1
    blocks = [np.zeros((len(root), reach)) for _, root, _ in roots]
    for block, (columns, root, _) in zip(blocks, roots, strict=True):
        block[:, columns] = root
    return Penalty(basis.width, tightness, centre, np.vstack(blocks), np.concatenate([target for *_, target in roots]))
