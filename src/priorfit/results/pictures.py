"""`plot` and `report`, as results have them. Everything behind them loads on first use."""

import os
from typing import Any

from priorfit.errors import InputError


class Reported:
    def report(self, path: str | os.PathLike[str], *, title: str | None = None, command: str | None = None) -> None:
        """Write one self-contained HTML page: the verdict and notes, the estimates, the prior, plots and the code.

        `command` is a shell line to show in place of that code.
        """
        from priorfit.results.reporting import report

        report(self, path, title, command)


class RegressionPictures(Reported):
    def plot(self, kind: str | None = None, of: Any = None, *, ax: Any = None, exp: bool = False) -> Any:
        """Draw the fit, and return Matplotlib axes: an array of them, if there are several panels.

        `kind` is `"coefficients"` (the default, as ratios with `exp`), `"effects"`, `"pooling"`, `"posterior"`,
        `"sensitivity"`, `"risk"`, `"calibration"`, `"residuals"` or `"qq"`. `of` names the coefficients, columns,
        pooled terms or classes to show. `ax` holds axes for each panel.
        """
        from priorfit.results.plotting import plot, regression_kinds

        if exp and kind not in (None, "coefficients"):
            raise InputError('exp=True belongs to the plot "coefficients".')
        return plot(regression_kinds(self, exp), kind, of, ax)


class DistributionPictures(Reported):
    def plot(self, kind: str | None = None, of: Any = None, *, ax: Any = None) -> Any:
        """Draw the fit, and return Matplotlib axes: an array of them, if there are several panels.

        `kind` is `"fit"` (the default for one sample), `"estimates"` (for groups), `"pooling"` (for pooled groups),
        `"posterior"`, `"sensitivity"` or `"qq"`. `of` names the parameters or groups to show. `ax` holds axes for each
        panel.
        """
        from priorfit.results.plotting import distribution_kinds, plot

        return plot(distribution_kinds(self), kind, of, ax)
