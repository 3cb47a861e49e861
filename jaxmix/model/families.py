"""The families that `fit` knows by name."""

import dataclasses

from jax import Array

from jaxmix.exceptions import suggestion
from jaxmix.laws.base import CountLaw
from jaxmix.laws.gamma_poisson import GammaPoisson
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.laws.poisson import Poisson
from jaxmix.laws.poisson_lognormal import PoissonLogNormal


@dataclasses.dataclass(frozen=True)
class Family:
    """A mixing law, with the variance `mean + dispersion * mean²`."""

    title: str
    mixture: type[PoissonMixture]

    @property
    def has_dispersion(self) -> bool:
        return self.mixture is not Poisson

    @property
    def variance_function(self) -> str:
        return "mean + dispersion * mean^2" if self.has_dispersion else "mean"

    def law(self, linear: dict[str, Array]) -> CountLaw:
        """Each row's law, given each part's linear predictor."""
        if not self.has_dispersion:
            return self.mixture(log_mean=linear["mean"])
        return self.mixture(log_mean=linear["mean"], log_dispersion=linear["dispersion"])


FAMILIES = {
    "poisson": Family("Poisson", Poisson),
    "nb2": Family("Negative binomial (NB2)", GammaPoisson),
    "pln": Family("Poisson-lognormal (PLN)", PoissonLogNormal),
}


def find_family(family: str) -> Family:
    if family not in FAMILIES:
        raise ValueError(f"There is no family `{family}`. {suggestion(str(family), FAMILIES)}")
    return FAMILIES[family]
