"""The marginal likelihood of each chosen set of counts, on the device. `start` guesses its effects."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh
from jax.tree_util import Partial
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, Information
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.objectives.base import Chosen, Params
from jaxmix.likelihood import information
from jaxmix.likelihood.conditional import convex, split
from jaxmix.likelihood.independent import NUMBERS_PER_ROW
from jaxmix.likelihood.integrators.base import Integral, Integrator
from jaxmix.model.design import Design
from jaxmix.numerics.subsets import map_chosen
from jaxmix.programs.program import program


class Evaluation(NamedTuple):
    value: Float[Array, " sets"]
    gradient: Float[Array, "sets n"]
    integral: Integral


def lone_value(batch: Batch, integrator: Integrator, start: Effects, params: Array) -> Array:
    loss = functools.partial(_loss, batch.is_restricted)
    return batch.map(Partial(loss), jnp.ones(1, bool), integrator, start, params[None])[0][0]


@program
def evaluate(
    batch: Batch, integrator: Integrator, start: Effects, params: Array, chosen: Array
) -> Evaluation:
    loss = functools.partial(_loss, batch.is_restricted)
    with_gradient = Partial(jax.value_and_grad(loss, argnums=4, has_aux=True))
    (value, integral), gradient = batch.map(with_gradient, chosen, integrator, start, params)
    return Evaluation(value, jnp.where(batch.is_held, 0, gradient), integral)


def _loss(
    is_restricted: bool,
    design: Design,
    coordinates: Coordinates,
    integrator: Integrator,
    start: Effects,
    params: Array,
) -> tuple[Array, Integral]:
    model = coordinates.model(params)
    integral = integrator.integrate(*split(model, design), start)
    if not is_restricted:
        return -integral.pieces.sum(), integral
    columns = design.predictors["mean"].columns
    of_coefficients = information.of_joint_density(
        columns, design.terms, design.solver, model.group_factors, integral.information
    )
    root = jnp.linalg.cholesky(of_coefficients + jnp.diag(~columns.any(axis=1)))
    return jnp.log(root.diagonal()).sum() - integral.pieces.sum(), integral


@program
def exact_information(
    batch: Batch, nodes: Array | None, integral: Integral, params: Array, chosen: Array
) -> Array:
    """On the mean's coefficients."""

    def of_one(design: Design, coordinates: Coordinates, params: Array, *args: Any) -> Array:
        return information.exact(coordinates.model(params), design, *args)

    return batch.map(Partial(of_one), chosen, params, integral, nodes)


def rough_information(batch: Batch, of_rows: Information, params: Params, chosen: Chosen) -> Array:
    """Its program is told nothing of the family, so that all of them share it."""
    covariances = jax.tree.map(lambda at: params[:, at], batch.coordinates.places.group_factors)
    shared = batch.design.predictors["mean"].columns, batch.design.terms, batch.design.solver
    return _rough_information(batch.mesh, shared, chosen, covariances, of_rows)


@program(static_argnums=(0,))
def _rough_information(
    mesh: Mesh | None, shared: tuple, chosen: Array, covariances: tuple, of_rows: Information
) -> Array:
    function, cost = (
        Partial(information.of_joint_density, *shared),
        NUMBERS_PER_ROW * shared[0].shape[1],
    )
    return map_chosen(function, chosen, covariances, convex(of_rows), cost=cost, mesh=mesh)
