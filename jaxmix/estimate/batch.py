"""Sets of counts on one design, which the estimator takes together. A single fit is a batch of one."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Bool

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.likelihood.independent import NUMBERS_PER_ROW
from jaxmix.model.design import Design
from jaxmix.numerics.subsets import map_chosen


class Batch(eqx.Module):
    """The counts and the units have a leading axis of sets. So have the weights, if they differ."""

    design: Design
    coordinates: Coordinates
    nobs: Array
    mesh: Mesh | None = eqx.field(static=True)  # whose devices divide the sets among them

    def map(self, function: Callable[..., Any], chosen: Bool[Array, " sets"], *args: Any) -> Any:
        """`function(design, coordinates, *args)` for each chosen set."""

        def of_one(count: Array, weight: Array | None, unit: Array, *args: Any) -> Any:
            design = self.design._replace(
                count=count, weight=self.design.weight if weight is None else weight
            )
            return function(design, dataclasses.replace(self.coordinates, unit=unit), *args)

        count, weight = self.design.count, self.design.weight
        own = count, weight if jnp.ndim(weight) > 1 else None, self.coordinates.unit
        cost = NUMBERS_PER_ROW * count.shape[1]
        return map_chosen(of_one, chosen, *own, *args, cost=cost, mesh=self.mesh)
