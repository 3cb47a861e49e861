"""The negative log-likelihood as the search sees it."""

from typing import Protocol

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.likelihood import independent
from jaxmix.likelihood.independent import Quadratic
from jaxmix.model.design import Design


class Objective(Protocol):
    coordinates: Coordinates
    nobs: float

    def expand(self, params: np.ndarray) -> Quadratic:
        """The value, the gradient, and the Hessian or an estimate of it."""

    def traceable(self) -> Partial:
        """The value as a function that can be passed into `jit`, for an optimizer's line search."""


class IndependentObjective:
    """For rows that share no effect. The Hessian is exact."""

    def __init__(self, design: Design, coordinates: Coordinates) -> None:
        self.nobs = float(np.asarray(design.weight).sum())
        self.design, self.coordinates = design, jax.device_put(coordinates)

    def expand(self, params: np.ndarray) -> Quadratic:
        return _expand(self.design, self.coordinates, self.nobs, params)

    def traceable(self) -> Partial:
        return Partial(_value, self.design, self.coordinates)


def _value(design: Design, coordinates: Coordinates, params: Array) -> Array:
    return -independent.log_likelihood(coordinates.model(params), design)


@jax.jit
def _expand(design: Design, coordinates: Coordinates, nobs: Array, params: Array) -> Quadratic:
    return coordinates.pull_back(
        params, independent.expand(coordinates.model(params), design), nobs
    )
