"""Sets of counts on one design, which the estimator takes together. A single fit is a batch of one."""

import dataclasses
from typing import Any

import equinox as eqx
from jax import Array
from jax.sharding import Mesh
from jax.tree_util import Partial
from jaxtyping import Bool

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.likelihood.independent import NUMBERS_PER_ROW
from jaxmix.model.design import Design
from jaxmix.numerics.arrays import Numbers
from jaxmix.numerics.subsets import map_chosen


class Batch(eqx.Module):
    """The counts and the units have a leading axis of sets. So have the weights, if they differ."""

    design: Design
    coordinates: Coordinates
    nobs: Array
    mesh: Mesh | None = eqx.field(static=True)  # whose devices divide the sets among them
    is_restricted: bool = eqx.field(static=True, default=False)  # see `restricted.in_turn`

    @property
    def is_held(self) -> Bool[Numbers, " n"]:
        return self.coordinates.is_held

    def map(self, function: Partial, chosen: Bool[Numbers, " sets"], *args: Any) -> Any:
        """`function(design, coordinates, *args)` for each chosen set."""
        count, weight, unit = self.design.count, self.design.weight, self.coordinates.unit
        own_weight, shared_weight = (weight, None) if weight.ndim > 1 else (None, weight)
        shared = Partial(
            _of_one_set,
            function,
            self.design._replace(count=None, weight=shared_weight),
            dataclasses.replace(self.coordinates, unit=None),
        )
        cost = NUMBERS_PER_ROW * count.shape[1]
        return map_chosen(
            shared, chosen, (count, own_weight, unit), *args, cost=cost, mesh=self.mesh
        )


def _of_one_set(
    function: Partial, design: Design, coordinates: Coordinates, own: tuple, *args: Any
) -> Any:
    count, weight, unit = own
    design = design._replace(count=count, weight=design.weight if weight is None else weight)
    return function(design, dataclasses.replace(coordinates, unit=unit), *args)
