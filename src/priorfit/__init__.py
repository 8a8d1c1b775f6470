"""Maximum-likelihood and MAP estimation with real priors."""

from importlib import import_module
from typing import TYPE_CHECKING

from priorfit.errors import ConvergenceError, InputError, NoEstimateError
from priorfit.priors import Cauchy, Flat, Laplace, MultivariateNormal, Normal, Prior, StudentT
from priorfit.priors.penalties import from_penalty, to_penalty

if TYPE_CHECKING:
    from priorfit.regression import glm
    from priorfit.results.regression import RegressionFit

__version__ = "0.1.0"

__all__ = [
    "Cauchy",
    "ConvergenceError",
    "Flat",
    "InputError",
    "Laplace",
    "MultivariateNormal",
    "NoEstimateError",
    "Normal",
    "Prior",
    "RegressionFit",
    "StudentT",
    "from_penalty",
    "glm",
    "to_penalty",
]

# These need SciPy, which alone would use up the time allowed for `import priorfit`.
_LAZY = {
    "RegressionFit": "priorfit.results.regression",
    "glm": "priorfit.regression",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'priorfit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_LAZY[name]), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
