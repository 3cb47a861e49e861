"""An Optax optimizer's steps, for each set of counts."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh
from jax.tree_util import Partial

from jaxmix.estimate.objectives.base import Chosen, Objective, Params
from jaxmix.estimate.search.newton import NEWTON, invert
from jaxmix.estimate.search.point import Point
from jaxmix.likelihood.independent import Quadratic
from jaxmix.numerics.arrays import Numbers
from jaxmix.numerics.subsets import map_chosen
from jaxmix.optimizers import strongly_typed
from jaxmix.programs.program import program

MATRICES_PER_STEP = 32  # about how many of the Hessian's size a step holds


class Stepper(NamedTuple):
    """An optimizer with its state. By default that is Newton's method."""

    optimizer: optax.GradientTransformation
    state: optax.OptState
    is_eager: bool  # a lone set's Newton step takes microseconds, and compiling it a fifth of a fit

    @classmethod
    def of(cls, optimizer: Any, objective: Objective, params: Params) -> Self:
        if optimizer is None and len(params) == 1:
            return cls(NEWTON, NEWTON.init(params[0]), True)
        optimizer = optimizer or NEWTON
        return cls(optimizer, _initial_states(optimizer, objective.batch.mesh, params), False)

    def advance(
        self, objective: Objective, params: Params, chosen: Chosen, total: Quadratic
    ) -> tuple[Point, Params, Self]:
        """What the expansion at `params` shows, and where to look next."""
        (optimizer, state, _), batch = self, objective.batch
        if self.is_eager:
            own = jax.tree.map(lambda x: np.asarray(x)[0], (params, total))
            inverse = functools.partial(_invert_free, ~np.asarray(batch.is_held))
            *found, state = _step(optimizer, float(batch.nobs), None, state, *own, invert=inverse)
            point, params = jax.tree.map(lambda x: x[None], found)
            return point, params, self._replace(state=state)
        # Newton's method needs no function, so its step is one program for data of any length.
        function = None if optimizer is NEWTON else objective.traceable()
        *found, state = _steps(
            optimizer, batch.mesh, batch.nobs, function, chosen, state, params, total
        )
        point, params = jax.device_get(found)
        return point, params, self._replace(state=state)


def _invert_free(is_free: np.ndarray, hessian: Any) -> tuple[Numbers, Numbers]:
    """Padding is most of a small design's matrix, and its part is the identity."""
    inverse, free = np.eye(len(hessian)), np.ix_(is_free, is_free)
    inverse[free], is_convex = invert(hessian[free])
    return inverse, is_convex


def _step(
    optimizer: optax.GradientTransformation,
    nobs: Numbers,
    function: Any,
    state: optax.OptState,
    params: Numbers,
    total: Quadratic,
    *,
    invert: Callable[[Any], tuple] = invert,
) -> tuple[Point, Numbers, optax.OptState]:
    # Optimizers see the mean over rows, so that a learning rate suits any amount of data.
    value, gradient, hessian = (x / nobs for x in total)
    inverse, is_convex = invert(hessian)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient,
        state,
        params,
        value=value,
        grad=gradient,
        inverse_hessian=inverse,
        value_fn=lambda params, inverse_hessian: function(params) / nobs,
    )
    step = -(inverse @ gradient)
    point = Point(params, total.value, -total.gradient @ step, is_convex, inverse / nobs, step)
    return point, params + updates, state


@program(static_argnums=(0, 1))
def _initial_states(
    optimizer: optax.GradientTransformation, mesh: Mesh | None, params: Array
) -> optax.OptState:
    every = jnp.ones(len(params), bool)
    return strongly_typed(map_chosen(Partial(optimizer.init), every, params, cost=1, mesh=mesh))


@program(static_argnums=(0, 1))
def _steps(
    optimizer: optax.GradientTransformation,
    mesh: Mesh | None,
    nobs: Array,
    function: Any,
    chosen: Array,
    state: optax.OptState,
    params: Array,
    total: Quadratic,
) -> tuple[Point, Array, optax.OptState]:
    step = Partial(functools.partial(_step, optimizer), nobs, function)
    cost = MATRICES_PER_STEP * params.shape[1] ** 2
    return map_chosen(step, chosen, state, params, total, cost=cost, mesh=mesh)
