"""The search for the highest maximum, when there may be one on a boundary and another inside."""

import numpy as np
import optax
from jaxtyping import Bool

from jaxmix.estimate.loop import Point, Search, Status, minimize
from jaxmix.estimate.objective import Objective

# Restarts from a root this near to 0, or this far from it, find whichever kind the first search missed.
NEAR, FAR = 1e-4, 2.5


def search(
    objective: Objective,
    start: np.ndarray,
    is_root: Bool[np.ndarray, " n"],
    optimizer: optax.GradientTransformation | None,
) -> Search:
    found = minimize(objective, start, optimizer)
    for index in np.flatnonzero(is_root):
        if found.status is not Status.CONVERGED:
            break
        best, restart = found.best, found.best.params.copy()
        was_zero = is_at_zero(best)[index]
        # The roots compete to explain the same zeros, so one may have to leave 0 as another goes there.
        restart[is_root & is_at_zero(best)] = NEAR if was_zero else 1.0
        restart[index] = max(FAR, start[index]) if was_zero else NEAR
        other = minimize(objective, restart, optimizer, np.inf if was_zero else best.value)
        is_better = other.best.value < best.value - 1000 * best.tolerance
        found = (other if is_better else found)._replace(steps=found.steps + other.steps)
    return found


def is_at_zero(point: Point) -> Bool[np.ndarray, " n"]:
    """Which coordinates are as near to 0 as the search has come to the minimum, in standard errors."""
    return point.params**2 <= 100 * max(point.decrement, point.tolerance) * np.diagonal(
        point.covariance
    )
