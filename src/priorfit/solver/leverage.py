"""How uncertain each row's linear predictor is."""

import numpy as np

from priorfit.arrays import Floats
from priorfit.design.block import Block
from priorfit.design.gram import as_dense
from priorfit.design.stacked import StackedBlock
from priorfit.solver.factor import Factor


def predictor_variances(block: Block, factor: Factor) -> Floats:
    """Return each row's `x' inverse x`: a number, or a matrix if the row has several predictors."""
    if not isinstance(block, StackedBlock):
        return factor.variances(block.matrix())
    columns = []
    for design in block.predictor_designs():
        solved = factor.solve(as_dense(design.matrix()).T)
        columns.append(block.times_by_row(solved.T))
    return np.stack(columns, axis=-1)
