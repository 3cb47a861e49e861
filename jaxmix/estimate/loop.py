"""The one loop that drives an Optax optimizer to a minimum, and says whether it got there."""

import enum
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.newton import ROUNDING, invert, newton
from jaxmix.estimate.objective import Objective
from jaxmix.likelihood.independent import Quadratic

NEWTON = newton()
NEWTON_STEPS, OTHER_STEPS = 300, 10_000
# Bounds on the decrement, which is the squared distance to the minimum in standard errors.
EXACT = 1e-14  # times the value: stop here
DRIFTING = 1e-11  # or here, if steps are still long: the supremum is then at infinity
LONG_STEP = 1e-4
ADEQUATE = 1e-6  # accept this from an optimizer that gets no nearer


class Status(enum.Enum):
    """How a search ended. The value tells the user why."""

    CONVERGED = "it reached a maximum"
    STEP_LIMIT = "the optimizer used all its steps and the likelihood was still rising"
    NOT_A_MAXIMUM = "it stopped where the likelihood is flat or curves upward in some direction"
    NOT_FINITE = "the likelihood or its derivatives stopped being finite"
    INACCURATE = "quadrature with the most nodes was still not accurate enough"
    ABANDONED = "a better maximum was already known"


class Point(NamedTuple):
    """What is known at one value of the parameters."""

    params: np.ndarray
    leaves: np.ndarray  # the model's, with their slopes in `params`
    slope: np.ndarray
    value: float
    decrement: float
    is_convex: bool
    covariance: np.ndarray
    step: np.ndarray  # Newton's

    @property
    def tolerance(self) -> float:
        return EXACT * max(abs(self.value), 10)

    @property
    def is_minimum(self) -> bool:
        # Going further toward infinity would sink the curvature there into rounding error.
        slack = DRIFTING / EXACT if abs(self.step).max() > LONG_STEP else 1
        return self.is_convex and self.decrement <= slack * self.tolerance


class Search(NamedTuple):
    best: Point
    status: Status
    steps: int


def minimize(
    objective: Objective,
    params: np.ndarray,
    optimizer: optax.GradientTransformation | None,
    value_to_beat: float = math.inf,
    *,
    limit: int | None = None,
) -> Search:
    """Search from `params`. Give up early if the minimum nearby is clearly above `value_to_beat`."""
    limit = limit or (NEWTON_STEPS if optimizer is None else OTHER_STEPS)
    optimizer = NEWTON if optimizer is None else optimizer
    state, best = initial_state(optimizer, params), None
    for steps in range(1, limit + 1):
        # Newton's method needs no function, so its step is one program for data of any length.
        function = None if optimizer is NEWTON else objective.traceable()
        point, params, state = advance(
            optimizer,
            state,
            params,
            objective.expand(params),
            objective.coordinates,
            objective.nobs,
            function,
        )
        point = jax.device_get(point)
        if best is None or point.value <= best.value + ROUNDING * abs(best.value):
            best = point
        if best.is_minimum:
            return Search(best, Status.CONVERGED, steps)
        # A quadratic would gain half the decrement; four times that leaves room for other shapes.
        if best.value - 2 * best.decrement > value_to_beat:
            return Search(best, Status.ABANDONED, steps)
        if not np.isfinite(best.value + best.decrement) or not np.isfinite(point.params).all():
            return Search(best, Status.NOT_FINITE, steps)
    assert best is not None
    if best.decrement > ADEQUATE:
        return Search(best, Status.STEP_LIMIT, limit)
    return Search(best, Status.CONVERGED if best.is_convex else Status.NOT_A_MAXIMUM, limit)


@functools.partial(jax.jit, static_argnums=0)
def initial_state(optimizer: optax.GradientTransformation, params: Array) -> optax.OptState:
    # A weakly typed leaf would change its type in the first step, and compile the second anew.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), optimizer.init(params))


@functools.partial(jax.jit, static_argnums=0)
def advance(
    optimizer: optax.GradientTransformation,
    state: Any,
    params: Array,
    total: Quadratic,
    coordinates: Coordinates,
    nobs: Array,
    function: Any,
) -> tuple[Point, Array, Any]:
    # Optimizers see the mean over rows, so that a learning rate suits any amount of data.
    value, gradient, hessian = (x / nobs for x in total)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient,
        state,
        params,
        value=value,
        grad=gradient,
        hessian=hessian,
        value_fn=lambda params, hessian: function(params) / nobs,
    )
    inverse, is_convex = invert(hessian)
    covariance = inverse / nobs
    step = -covariance @ total.gradient
    leaves, slope = coordinates.leaves(params), coordinates.slope(params)
    point = Point._make(
        [params, leaves, slope, total.value, -total.gradient @ step, is_convex, covariance, step]
    )
    return point, optax.apply_updates(params, updates), state
