"""The distributions, by name."""

from typing import Any

from priorfit.distributions.families.bounded import Beta, Uniform
from priorfit.distributions.families.categorical import Categorical
from priorfit.distributions.families.counts import NegativeBinomial, Poisson
from priorfit.distributions.families.extreme import Gumbel, Weibull
from priorfit.distributions.families.normal import LogNormal, Normal
from priorfit.distributions.families.symmetric import Laplace, Logistic, StudentT
from priorfit.distributions.families.trials import Bernoulli, Binomial, Geometric
from priorfit.distributions.families.waiting import Exponential, Gamma
from priorfit.distributions.families.wrapped import Wrapped
from priorfit.distributions.family import Family
from priorfit.errors import look_up

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Bernoulli(),
        Beta(),
        Binomial(),
        Categorical(()),
        Exponential(),
        Gamma(),
        Geometric(),
        Gumbel(),
        Laplace(),
        Logistic(),
        LogNormal(),
        NegativeBinomial(),
        Normal(),
        Poisson(),
        StudentT(),
        Uniform(),
        Weibull(),
    )
}


def family_of(distribution: Any) -> Family:
    """Return the family for a name or for a distribution of `scipy.stats`."""
    return look_up("distribution", distribution, FAMILIES) if isinstance(distribution, str) else Wrapped(distribution)
