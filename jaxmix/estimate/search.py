"""The search for the highest maximum, when there may be one on a boundary and another inside."""

from collections.abc import Iterator

import numpy as np
import optax
from jaxtyping import Bool

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.loop import Point, Search, Status, minimize
from jaxmix.estimate.objective import Objective

# Restarts from a root this near to 0, or this far from it, find whichever kind the first search missed.
NEAR, FAR, FAR_SD = 1e-4, 2.5, 1.0
# Coefficients of the zeros or the dispersion with a larger standard error than this can have several
# maxima. So many of them are each tried from both sides.
VAGUE, MOST_VAGUE = 0.5, 4
# With groups a restart is costly, and not made for a root this many standard errors from 0.
CLEAR = 10.0


def search(
    objective: Objective,
    start: np.ndarray,
    optimizer: optax.GradientTransformation | None,
    limit: int | None = None,
) -> Search:
    found = minimize(objective, start, optimizer, limit=limit)
    if found.status is not Status.CONVERGED:
        return found
    for restart, is_probe in _restarts(objective.coordinates, start, found.best):
        best = found.best
        other = minimize(
            objective, restart, optimizer, best.value if is_probe else np.inf, limit=limit
        )
        is_better = (
            other.status is Status.CONVERGED
            and other.best.value < best.value - 1000 * best.tolerance
        )
        found = (other if is_better else found)._replace(steps=found.steps + other.steps)
    return found


def _restarts(
    coordinates: Coordinates, start: np.ndarray, best: Point
) -> Iterator[tuple[np.ndarray, bool]]:
    """Other starts, and whether each is so near its own maximum that one look may settle it."""
    places = coordinates.places
    at_zero = is_at_zero(best)
    errors = np.sqrt(np.diagonal(best.covariance))
    is_root, is_sd = np.asarray(coordinates.unit) > 0, coordinates.is_sd
    is_clear = (abs(best.params) > CLEAR * errors) & bool(places.group_factors)
    for index in np.flatnonzero((is_root & ~is_clear) | (is_sd & at_zero)):
        restart = best.params.copy()
        # They compete to explain the same spread, so one may have to leave 0 as another goes there.
        restart[(is_root | is_sd) & at_zero] = NEAR if at_zero[index] else FAR_SD
        far = FAR_SD if is_sd[index] else max(FAR, start[index])
        restart[index] = far if at_zero[index] else NEAR
        yield restart, not at_zero[index]
        if is_root[index] and at_zero[index] and is_sd.any():
            yield np.where(is_sd, NEAR, restart), False

    others = [
        i for part, own in places.coef.items() if part != "mean" for i in own if not is_root[i]
    ]
    for index in [i for i in others if errors[i] > VAGUE][:MOST_VAGUE]:
        for shift in (-FAR, FAR):
            yield start + shift * (np.arange(len(start)) == index), False


def is_at_zero(point: Point) -> Bool[np.ndarray, " n"]:
    """Which coordinates are as near to 0 as the search has come to the minimum, in standard errors."""
    return point.params**2 <= 100 * max(point.decrement, point.tolerance) * np.diagonal(
        point.covariance
    )
