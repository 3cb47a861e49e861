"""Counts that vary more than a Poisson allows, in JAX.

The NumPyro distributions are in `jaxmix.distributions`, which this does not import.
"""

# Those who use only the laws need neither pandas nor formulaic.
__lazy_modules__ = [
    "jaxmix",
    "jaxmix.analysis.checks.check",
    "jaxmix.analysis.comparison.comparison",
    "jaxmix.api.compare",
    "jaxmix.api.fit",
    "jaxmix.api.fit_law",
    "jaxmix.api.fit_many",
    "jaxmix.api.law_result",
    "jaxmix.api.likelihood",
    "jaxmix.api.load",
    "jaxmix.api.many_result",
    "jaxmix.api.result",
    "jaxmix.likelihood.grouped",
    "jaxmix.training.loop",
]

from jaxmix import datasets, plot
from jaxmix.analysis.checks.check import CheckReport
from jaxmix.analysis.comparison.comparison import Comparison
from jaxmix.api.compare import compare
from jaxmix.api.fit import fit
from jaxmix.api.fit_law import fit_law
from jaxmix.api.fit_many import fit_many
from jaxmix.api.law_result import LawFit
from jaxmix.api.likelihood import Likelihood
from jaxmix.api.load import load
from jaxmix.api.many_result import ManyFits
from jaxmix.api.result import Fit
from jaxmix.laws.base import CountLaw
from jaxmix.laws.censored import Censored
from jaxmix.laws.extra_zeros import Hurdle, ZeroInflated
from jaxmix.laws.from_pgf import from_pgf
from jaxmix.laws.gamma_poisson import GammaPoisson, gamma_poisson_logpmf
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.laws.outbreak import OutbreakSize, extinction_probability
from jaxmix.laws.poisson import Poisson
from jaxmix.laws.poisson_inverse_gaussian import PoissonInverseGaussian
from jaxmix.laws.poisson_lognormal import PoissonLogNormal, poisson_lognormal_logpmf
from jaxmix.laws.poisson_tweedie import PoissonTweedie
from jaxmix.laws.shape import Shape
from jaxmix.laws.sums import Compound, Sum, Thinned
from jaxmix.laws.truncated import Truncated
from jaxmix.laws.zero_truncated import ZeroTruncated
from jaxmix.likelihood.grouped import grouped_log_prob
from jaxmix.messages import ConvergenceWarning, DataWarning
from jaxmix.moments import central_moments, cumulants, factorial_moments, raw_moments
from jaxmix.numerics.positive import Positive
from jaxmix.training.loop import train

__all__ = [
    "Censored",
    "CheckReport",
    "Comparison",
    "Compound",
    "ConvergenceWarning",
    "CountLaw",
    "DataWarning",
    "Fit",
    "GammaPoisson",
    "Hurdle",
    "LawFit",
    "Likelihood",
    "ManyFits",
    "OutbreakSize",
    "Poisson",
    "PoissonInverseGaussian",
    "PoissonLogNormal",
    "PoissonMixture",
    "PoissonTweedie",
    "Positive",
    "Shape",
    "Sum",
    "Thinned",
    "Truncated",
    "ZeroInflated",
    "ZeroTruncated",
    "central_moments",
    "compare",
    "cumulants",
    "datasets",
    "extinction_probability",
    "factorial_moments",
    "fit",
    "fit_law",
    "fit_many",
    "from_pgf",
    "gamma_poisson_logpmf",
    "grouped_log_prob",
    "load",
    "plot",
    "poisson_lognormal_logpmf",
    "raw_moments",
    "train",
]
