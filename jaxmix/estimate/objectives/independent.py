"""For rows that share no effect. The Hessian is exact."""

from typing import NamedTuple, Self

from jax import Array
from jax.tree_util import Partial

from jaxmix.estimate.batch import Batch
from jaxmix.estimate.coordinates import Coordinates, without_idle
from jaxmix.estimate.objectives.base import Chosen, Params, Values
from jaxmix.estimate.objectives.evaluation import lone_value
from jaxmix.likelihood import independent
from jaxmix.likelihood.independent import Quadratic
from jaxmix.likelihood.integrators.nothing import Nothing
from jaxmix.model.design import Design
from jaxmix.programs.program import program


class Independent(NamedTuple):
    batch: Batch

    def expand(self, params: Params, chosen: Chosen, ceiling: Values) -> tuple[Quadratic, Self]:
        total = _expand(self.batch, params, chosen)
        return without_idle(self.batch.coordinates, params, total), self

    def traceable(self) -> Partial:
        return Partial(lone_value, self.batch, Nothing(), ())


@program
def _expand(batch: Batch, params: Array, chosen: Array) -> Quadratic:
    def of_one(nobs: Array, design: Design, coordinates: Coordinates, params: Array) -> Quadratic:
        loglik = independent.expand(coordinates.model(params), design)
        return coordinates.pull_back(params, loglik, nobs)

    return batch.map(Partial(of_one, batch.nobs), chosen, params)
