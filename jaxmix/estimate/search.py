"""The search for the highest maximum, when there may be one on a boundary and another inside."""

import numpy as np
import optax
from jaxtyping import Bool

from jaxmix.estimate.loop import Point, Search, Status, minimize
from jaxmix.estimate.objective import Objective

# Restarts from a root this near to 0, or this far from it, find whichever kind the first search missed.
NEAR, FAR = 1e-4, 2.5
FAR_SD = 1.0


def search(
    objective: Objective,
    start: np.ndarray,
    optimizer: optax.GradientTransformation | None,
    limit: int | None = None,
) -> Search:
    found = minimize(objective, start, optimizer, limit=limit)
    is_root, is_sd = np.asarray(objective.coordinates.unit) > 0, np.zeros(len(start), bool)
    for places in objective.coordinates.places.group_factors:
        is_sd[np.diagonal(places.placement @ places.entries)] = True
    for index in np.flatnonzero(is_root | is_sd):
        best, restart, at_zero = found.best, found.best.params.copy(), is_at_zero(found.best)
        if found.status is not Status.CONVERGED or (is_sd[index] and not at_zero[index]):
            continue
        # They compete to explain the same spread, so one may have to leave 0 as another goes there.
        restart[(is_root | is_sd) & at_zero] = NEAR if at_zero[index] else FAR_SD
        far = FAR_SD if is_sd[index] else max(FAR, start[index])
        restart[index], to_beat = (far, np.inf) if at_zero[index] else (NEAR, best.value)
        other = minimize(objective, restart, optimizer, to_beat, limit=limit)
        is_better = other.best.value < best.value - 1000 * best.tolerance
        found = (other if is_better else found)._replace(steps=found.steps + other.steps)
    return found


def is_at_zero(point: Point) -> Bool[np.ndarray, " n"]:
    """Which coordinates are as near to 0 as the search has come to the minimum, in standard errors."""
    return point.params**2 <= 100 * max(point.decrement, point.tolerance) * np.diagonal(
        point.covariance
    )
