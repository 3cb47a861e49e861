"""The one loop that drives an Optax optimizer to each set's minimum, and says whether it got there."""

import enum
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh
from jax.tree_util import Partial
from jaxtyping import Bool, Float, Int

from jaxmix.estimate.newton import ROUNDING, invert, newton
from jaxmix.estimate.objective import Chosen, Objective, Params, Values
from jaxmix.likelihood.independent import Quadratic
from jaxmix.model.arrays import Numbers
from jaxmix.numerics.subsets import map_chosen, select
from jaxmix.optimizers import strongly_typed

NEWTON = newton()
NEWTON_STEPS, OTHER_STEPS = 300, 10_000
IDLE_STEPS = 25  # Newton's method that gains nothing in this many never will
MATRICES_PER_STEP = 32  # about how many of the Hessian's size a step holds
# Bounds on the decrement, which is the squared distance to the minimum in standard errors.
EXACT = 1e-14  # times the value: stop here
DRIFTING = 1e-11  # or here, if steps are still long: the supremum is then at infinity
LONG_STEP = 1e-4
ADEQUATE = 1e-6  # accept this from an optimizer that gets no nearer


class Status(enum.IntEnum):
    """How a search ended."""

    NOT_TRIED = enum.auto()
    CONVERGED = enum.auto()
    STEP_LIMIT = enum.auto()
    NOT_A_MAXIMUM = enum.auto()
    NOT_FINITE = enum.auto()
    INACCURATE = enum.auto()
    ABANDONED = enum.auto()  # a better maximum was already known


class Point(NamedTuple):
    """What is known at one value of the parameters, for each set of counts or for one."""

    params: Float[Numbers, "*sets n"]
    value: Float[Numbers, "*sets"]
    decrement: Float[Numbers, "*sets"]
    is_convex: Bool[Numbers, "*sets"]
    covariance: Float[Numbers, "*sets n n"]
    step: Float[Numbers, "*sets n"]  # Newton's

    @property
    def variances(self) -> Float[np.ndarray, "*sets n"]:
        return np.diagonal(self.covariance, axis1=-2, axis2=-1)

    @property
    def tolerance(self) -> Float[np.ndarray, "*sets"]:
        return EXACT * np.maximum(abs(self.value), 10)

    @property
    def is_minimum(self) -> Bool[np.ndarray, "*sets"]:
        # Going further toward infinity would sink the curvature there into rounding error.
        slack = np.where(abs(self.step).max(axis=-1) > LONG_STEP, DRIFTING / EXACT, 1)
        return self.is_convex & (self.decrement <= slack * self.tolerance)

    @property
    def at_zero(self) -> Bool[np.ndarray, "*sets n"]:
        """Which coordinates are as near to 0 as the search is to the minimum, in standard errors."""
        nearness = 100 * np.maximum(self.decrement, self.tolerance)
        return self.params**2 <= nearness[..., None] * self.variances


class Search(NamedTuple):
    best: Point
    status: Int[np.ndarray, " sets"]
    steps: Int[np.ndarray, " sets"]

    @property
    def converged(self) -> Chosen:
        return self.status == Status.CONVERGED


@np.errstate(invalid="ignore", over="ignore")  # what is not finite gets a status
def minimize(
    objective: Objective,
    params: Params,
    chosen: Chosen,
    optimizer: optax.GradientTransformation | None = None,
    value_to_beat: Values | float = math.inf,
    *,
    limit: int | None = None,
    good_enough: float = 0,
) -> Search:
    """Search from `params` in each chosen set, and drop a set from the work as soon as it ends.

    One ends early if the minimum nearby is clearly above `value_to_beat`, or at a decrement that is
    `good_enough`.
    """
    limit = limit or (NEWTON_STEPS if optimizer is None else OTHER_STEPS)
    optimizer, batch = NEWTON if optimizer is None else optimizer, objective.batch
    status = np.where(chosen, Status.STEP_LIMIT, Status.NOT_TRIED)
    steps = np.zeros(len(chosen), int)
    state, best, running = initial_state(optimizer, batch.mesh, params), None, chosen
    idle, patience = np.zeros_like(steps), IDLE_STEPS if optimizer is NEWTON else limit
    ceiling = np.full(len(chosen), np.inf)
    for _ in range(limit):
        # Newton's method needs no function, so its step is one program for data of any length.
        function = None if optimizer is NEWTON else objective.traceable()
        shared, total = (batch.nobs, function), objective.expand(params, running, ceiling)
        *found, state = advance(optimizer, batch.mesh, *shared, running, state, params, total)
        (point, params), steps = jax.tree.map(np.asarray, found), steps + running
        best = point if best is None else best
        idle = np.where(point.value < best.value - best.tolerance, 0, idle + 1)
        best = select(running & (point.value <= ceiling), point, best)
        ceiling = best.value + ROUNDING * abs(best.value)
        ends = {
            Status.CONVERGED: best.is_minimum | (best.decrement < good_enough),
            # A quadratic would gain half the decrement; four times that leaves room for other shapes.
            Status.ABANDONED: best.value - 2 * best.decrement > value_to_beat,
            Status.NOT_FINITE: ~np.isfinite(best.value + best.decrement + point.params.sum(axis=1)),
            Status.STEP_LIMIT: idle > patience,
        }
        for end, has_ended in ends.items():
            status[running & has_ended], running = end, running & ~has_ended
        if not running.any():
            break
    assert best is not None
    near = np.where(best.is_convex, Status.CONVERGED, Status.NOT_A_MAXIMUM)
    is_near = (status == Status.STEP_LIMIT) & (best.decrement <= ADEQUATE)
    return Search(best, np.where(is_near, near, status), steps)


@functools.partial(jax.jit, static_argnums=(0, 1))
def initial_state(
    optimizer: optax.GradientTransformation, mesh: Mesh | None, params: Array
) -> optax.OptState:
    every = jnp.ones(len(params), bool)
    return strongly_typed(map_chosen(Partial(optimizer.init), every, params, cost=1, mesh=mesh))


@functools.partial(jax.jit, static_argnums=(0, 1))
def advance(
    optimizer: optax.GradientTransformation,
    mesh: Mesh | None,
    nobs: Array,
    function: Any,
    chosen: Array,
    state: Any,
    params: Array,
    total: Quadratic,
) -> tuple[Point, Array, Any]:
    def of_one(
        nobs: Array, state: Any, params: Array, total: Quadratic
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
        covariance, step = inverse / nobs, -(inverse @ gradient)
        point = Point(params, total.value, -total.gradient @ step, is_convex, covariance, step)
        return point, optax.apply_updates(params, updates), state

    cost = MATRICES_PER_STEP * params.shape[1] ** 2
    return map_chosen(Partial(of_one, nobs), chosen, state, params, total, cost=cost, mesh=mesh)
