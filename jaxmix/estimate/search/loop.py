"""The one loop that drives an Optax optimizer to each set's minimum, and says whether it got there."""

import enum
from typing import Any, NamedTuple

import numpy as np
import optax
from jaxtyping import Int

from jaxmix.estimate.objectives.base import Chosen, Objective, Params, Values
from jaxmix.estimate.search.newton import ROUNDING
from jaxmix.estimate.search.point import Point
from jaxmix.estimate.search.stepper import Stepper
from jaxmix.numerics.subsets import select

NEWTON_STEPS, OTHER_STEPS = 300, 10_000  # a drift to infinity takes Newton about 30
IDLE_STEPS = 25  # Newton's method that gains nothing in this many never will
ADEQUATE = 1e-6  # accept this decrement from an optimizer that gets no nearer


class Status(enum.IntEnum):
    """How a search ended."""

    NOT_TRIED = enum.auto()
    CONVERGED = enum.auto()
    STEP_LIMIT = enum.auto()
    NOT_A_MAXIMUM = enum.auto()
    NOT_FINITE = enum.auto()
    INACCURATE = enum.auto()
    UNBOUNDED = enum.auto()  # a coordinate passed its bound
    ABANDONED = enum.auto()  # its maximum, or a better one, was already known


class Search(NamedTuple):
    best: Point
    status: Int[np.ndarray, " sets"]
    steps: Int[np.ndarray, " sets"]
    integral: Any = None  # how any group effects were integrated out at the best point
    height: Values | None = None  # of a new maximum, by the rough integral that a climb starts with

    @property
    def converged(self) -> Chosen:
        return self.status == Status.CONVERGED

    def continued(self, chosen: Chosen, onward: "Search") -> "Search":
        return select(chosen, onward, self)._replace(steps=self.steps + onward.steps)


@np.errstate(all="ignore")  # what is not finite gets a status
def minimize[Own: Objective](
    objective: Own,
    params: Params,
    chosen: Chosen,
    rival: Any = None,
    *,
    optimizer: optax.GradientTransformation | None = None,
    limit: int | None = None,
    good_enough: float = 0,
    bounds: Any = np.inf,
) -> tuple[Search, Own]:
    """Search from `params` in each chosen set, and drop a set from the work as soon as it ends.

    One ends early if a `Rival` outdoes it, at a decrement that is `good_enough`, or past the `bounds`.
    """
    limit = limit or (NEWTON_STEPS if optimizer is None else OTHER_STEPS)
    status = np.where(chosen, Status.STEP_LIMIT, Status.NOT_TRIED)
    steps = np.zeros(len(chosen), int)
    stepper, best, running = Stepper.of(optimizer, objective, params), None, chosen
    idle, patience = np.zeros_like(steps), IDLE_STEPS if optimizer is None else limit
    ceiling = np.full(len(chosen), np.inf)
    for _ in range(limit):
        total, objective = objective.expand(params, running, ceiling)
        point, params, stepper = stepper.advance(objective, params, running, total)
        steps = steps + running
        best = point if best is None else best
        idle = np.where(point.value < best.value - best.tolerance, 0, idle + 1)
        best = select(running & (point.value <= ceiling), point, best)
        ceiling = best.value + ROUNDING * abs(best.value)
        ends: dict[Status, Any] = {
            Status.NOT_FINITE: ~np.isfinite(best.value + best.decrement + point.params.sum(axis=1)),
            Status.CONVERGED: best.is_minimum | (best.decrement < good_enough),
            Status.ABANDONED: rival is not None and rival.outdoes(best),
            Status.UNBOUNDED: (abs(best.params) > bounds).any(axis=1),
            Status.STEP_LIMIT: idle > patience,
        }
        for end, has_ended in ends.items():
            status[running & has_ended], running = end, running & np.logical_not(has_ended)
        if not running.any():
            break
    assert best is not None
    near = np.where(best.is_convex, Status.CONVERGED, Status.NOT_A_MAXIMUM)
    is_near = (status == Status.STEP_LIMIT) & (best.decrement <= ADEQUATE)
    return Search(best, np.where(is_near, near, status), steps), objective
