"""Priors as immutable values. They know their density and nothing of data or solvers."""

from priorfit.priors.base import Flat, Prior, Univariate
from priorfit.priors.location_scale import Cauchy, Laplace, Normal, StudentT
from priorfit.priors.multivariate import MultivariateNormal

__all__ = ["Cauchy", "Flat", "Laplace", "MultivariateNormal", "Normal", "Prior", "StudentT", "Univariate"]
