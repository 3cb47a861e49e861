"""The negative log-likelihood as the search sees it."""

import equinox as eqx
from jax import Array

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.likelihood import independent
from jaxmix.likelihood.independent import Quadratic
from jaxmix.model.design import Design


class Objective(eqx.Module):
    design: Design
    coordinates: Coordinates

    @property
    def nobs(self) -> Array:
        return self.design.weight.sum()

    def value(self, params: Array) -> Array:
        return -independent.log_likelihood(self.coordinates.model(params), self.design)

    def expand(self, params: Array) -> Quadratic:
        loglik = independent.expand(self.coordinates.model(params), self.design)
        return self.coordinates.pull_back(params, loglik, self.nobs)
