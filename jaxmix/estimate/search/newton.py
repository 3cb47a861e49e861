"""Newton's method with a backtracking line search, as an Optax transformation.

It works in the namespace of its arrays, so on NumPy's it needs no compiling.
"""

from typing import Any, NamedTuple

import jax
import optax
from jax import Array
from jaxtyping import Bool, Float

SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
ROUNDING = 1e-11  # a rise in the value below this share of it is noise
FLAT = 1e-14  # an eigenvalue below this share of the largest is noise
MAX_STEP = 3.0  # in any coordinate; theirs are log scales, where more is seldom wise

type Vector = Float[Array, " n"]
type Matrix = Float[Array, "n n"]


class NewtonState(NamedTuple):
    """The last accepted point's value, and the step from it that is now on trial."""

    value: Float[Array, ""]
    step: Vector
    expected_change: Float[Array, ""]


def _init(params: Vector) -> NewtonState:
    xp = params.__array_namespace__()
    zero = xp.zeros((), params.dtype)
    return NewtonState(zero + xp.inf, xp.zeros_like(params), zero)


def _update(
    gradient: Vector,
    state: NewtonState,
    params: Vector | None = None,
    *,
    value: Array,
    inverse_hessian: Matrix,
    **_: Any,
) -> tuple[Vector, NewtonState]:
    """Accept the current point and step on, or halve the last step: no evaluation of its own."""
    xp, step = gradient.__array_namespace__(), -(inverse_hessian @ gradient)
    step /= xp.maximum(1, abs(step).max() / MAX_STEP)
    required = SUFFICIENT_DECREASE * state.expected_change + ROUNDING * abs(state.value)
    accept = (value <= state.value + required) & xp.isfinite(step).all()
    onward = step, NewtonState(value, step, gradient @ step)
    back = -state.step / 2, NewtonState(state.value, state.step / 2, state.expected_change / 2)
    return jax.tree.map(lambda a, b: xp.where(accept, a, b), onward, back)


NEWTON = optax.GradientTransformationExtraArgs(_init, _update)


def invert(hessian: Matrix) -> tuple[Matrix, Bool[Array, ""]]:
    """The inverse with each eigenvalue made positive, and whether they all were already."""
    xp, diagonal = hessian.__array_namespace__(), abs(hessian.diagonal())
    scale = xp.where(diagonal > 0, diagonal, 1) ** -0.5
    scaled = scale[:, None] * hessian * scale
    # Given a NaN, NumPy would raise.
    is_finite = xp.isfinite(scaled).all()
    values, vectors = xp.linalg.eigh(xp.where(is_finite, scaled + scaled.T, 0) / 2)
    floor = xp.where(is_finite, FLAT * abs(values).max(initial=0), xp.nan)
    vectors *= scale[:, None]
    return (vectors / xp.maximum(abs(values), floor)) @ vectors.T, (values > floor).all()
