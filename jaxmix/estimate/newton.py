"""Newton's method with a backtracking line search, as an Optax transformation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float

SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
ROUNDING = 1e-11  # a rise in the value below this share of it is noise
FLAT = 1e-14  # an eigenvalue below this share of the largest is noise
MAX_STEP = 3.0  # in any coordinate; theirs are log scales, where more is seldom wise

Vector = Float[Array, " n"]
Matrix = Float[Array, "n n"]


class NewtonState(NamedTuple):
    """The last accepted point's value, and the step from it that is now on trial."""

    value: Float[Array, ""]
    step: Vector
    expected_change: Float[Array, ""]


def newton() -> optax.GradientTransformationExtraArgs:
    """Each update either accepts the current point and steps on, or halves the last step.

    So the line search needs no evaluation of its own. `update` takes `value=` and `hessian=`.
    """

    def init(params: Vector) -> NewtonState:
        zero = jnp.zeros((), params.dtype)
        return NewtonState(zero + jnp.inf, jnp.zeros_like(params), zero)

    def update(
        gradient: Vector,
        state: NewtonState,
        params: Vector | None = None,
        *,
        value: Array,
        hessian: Matrix,
        **_: Any,
    ) -> tuple[Vector, NewtonState]:
        step = -(invert(hessian)[0] @ gradient)
        step /= jnp.maximum(1, jnp.max(abs(step)) / MAX_STEP)
        required = SUFFICIENT_DECREASE * state.expected_change + ROUNDING * abs(state.value)
        accept = (value <= state.value + required) & jnp.isfinite(step).all()
        onward = step, NewtonState(value, step, gradient @ step)
        back = -state.step / 2, NewtonState(state.value, state.step / 2, state.expected_change / 2)
        return jax.tree.map(lambda a, b: jnp.where(accept, a, b), onward, back)

    return optax.GradientTransformationExtraArgs(init, update)


def invert(hessian: Matrix) -> tuple[Matrix, Bool[Array, ""]]:
    """The inverse with each eigenvalue made positive, and whether they all were already."""
    diagonal = abs(jnp.diagonal(hessian))
    scale = jax.lax.rsqrt(jnp.where(diagonal > 0, diagonal, 1))
    values, vectors = jnp.linalg.eigh(scale[:, None] * hessian * scale)
    floor = FLAT * jnp.max(abs(values))
    vectors *= scale[:, None]
    return (vectors / jnp.maximum(abs(values), floor)) @ vectors.T, values[0] > floor
