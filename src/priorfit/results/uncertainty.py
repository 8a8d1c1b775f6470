"""What a fitted regression reports of the rest of its posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from priorfit.inference.intervals import Interval, intervals
from priorfit.results.estimates import Estimates, quiet
from priorfit.results.labelled import labelled_frame

if TYPE_CHECKING:
    import pandas as pd


class Uncertainty(Estimates):
    def interval(self, level: float = 0.95, method: str = "auto") -> pd.DataFrame:
        """Return `lower` and `upper` for each coefficient. `method="wald"` is the estimate plus or minus z times se."""
        lower, upper, _ = self._intervals(level, method)
        return labelled_frame(np.column_stack([lower, upper]), self._model.layout.names, ("lower", "upper"))

    @quiet
    def _intervals(self, level: float, method: str) -> Interval:
        return intervals(self._model, self._se, level, method)
