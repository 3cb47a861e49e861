from jaxmix.laws.base import CountLaw
from jaxmix.laws.gamma_poisson import GammaPoisson, gamma_poisson_logpmf
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.laws.poisson import Poisson
from jaxmix.laws.poisson_lognormal import PoissonLogNormal, poisson_lognormal_logpmf
from jaxmix.moments import central_moments, cumulants, factorial_moments, raw_moments
