"""The laws as NumPyro distributions, under the same names and with the same constructors."""

from jaxmix.distributions.adapter import LawDistribution, from_law
from jaxmix.distributions.named import (
    Censored,
    Compound,
    GammaPoisson,
    Hurdle,
    OutbreakSize,
    Poisson,
    PoissonInverseGaussian,
    PoissonLogNormal,
    PoissonTweedie,
    Sum,
    Thinned,
    Truncated,
    ZeroInflated,
    ZeroTruncated,
    from_pgf,
)

__all__ = [
    "Censored",
    "Compound",
    "GammaPoisson",
    "Hurdle",
    "LawDistribution",
    "OutbreakSize",
    "Poisson",
    "PoissonInverseGaussian",
    "PoissonLogNormal",
    "PoissonTweedie",
    "Sum",
    "Thinned",
    "Truncated",
    "ZeroInflated",
    "ZeroTruncated",
    "from_law",
    "from_pgf",
]
