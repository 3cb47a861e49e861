"""The search for the highest maximum, when there may be one on a boundary and another inside."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import optax
from jaxtyping import Bool

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.loop import Point, Search, minimize
from jaxmix.estimate.objective import Chosen, Objective, Params
from jaxmix.numerics.subsets import select

# Restarts from a root this near to 0, or this far from it, find whichever kind the first search missed.
NEAR, FAR, FAR_SD = 1e-4, 2.5, 1.0
# Coefficients of the zeros or the dispersion with a larger standard error than this can have several
# maxima. So many of them are each tried from both sides.
VAGUE, MOST_VAGUE = 0.5, 4
# With groups a restart is costly, and not made for a root or an SD this many standard errors from 0.
CLEAR, CLEAR_SD = 10.0, 4.0


class Restart(NamedTuple):
    chosen: Chosen
    params: Params
    is_probe: Chosen | bool = False  # so near its own maximum that one look may settle it


def search(
    objective: Objective,
    start: Params,
    chosen: Chosen,
    optimizer: optax.GradientTransformation | None,
    limit: int | None = None,
) -> Search:
    found = minimize(objective, start, chosen, optimizer, limit=limit)
    converged = found.converged
    for restart in _restarts(objective.batch.coordinates, start, found.best):
        if not (tried := restart.chosen & converged).any():
            continue
        best, steps = found.best, found.steps
        to_beat = np.where(restart.is_probe, best.value, np.inf)
        other = minimize(objective, restart.params, tried, optimizer, to_beat, limit=limit)
        is_better = other.converged & (other.best.value < best.value - 1000 * best.tolerance)
        found = select(is_better, other, found)._replace(steps=steps + other.steps)
    return found


def _restarts(coordinates: Coordinates, start: Params, best: Point) -> Iterator[Restart]:
    places, is_free = coordinates.places, ~np.asarray(coordinates.is_held)
    at_zero, errors = is_at_zero(best), np.sqrt(best.variances)
    is_root, is_sd = coordinates.is_root & is_free, coordinates.is_sd
    is_clear = (abs(best.params) > np.where(is_sd, CLEAR_SD, CLEAR) * errors) & bool(
        places.group_factors
    )
    for index in np.flatnonzero(is_root | is_sd):
        is_zero = at_zero[:, index]
        # They compete to explain the same spread, so one may have to leave 0 as another goes there.
        moved = np.where(is_zero, NEAR, FAR_SD)[:, None]
        restart = np.where((is_root | is_sd) & at_zero, moved, best.params)
        far = FAR_SD if is_sd[index] else np.maximum(FAR, start[:, index])
        restart[:, index] = np.where(is_zero, far, NEAR)
        yield Restart(~is_clear[:, index], restart, ~is_zero)
        if is_root[index] and is_sd.any():
            rival = np.where(np.arange(len(is_sd)) == index, np.maximum(FAR, start), restart)
            yield Restart(is_zero | ~is_clear[:, is_sd].all(axis=1), np.where(is_sd, NEAR, rival))

    if coordinates.template.family.zeros.truncates and coordinates.template.family.power == 1:
        # A truncated NB1 has a law even at a mean of 0, so steep slopes can make a second maximum.
        is_slope = np.isin(np.arange(len(is_free)), places.coef["mean"][1:])
        for shift in (0, -FAR):
            steep = np.where(is_slope, FAR * best.params, best.params)
            steep[:, places.coef["mean"][0]] += shift * np.sign(steep[:, places.coef["mean"][0]])
            yield Restart((errors[:, is_slope] > VAGUE / 2).any(axis=1), steep)

    is_other = is_free & ~is_root & ~is_sd
    is_other[places.coef["mean"]] = False
    for factor in places.group_factors:
        is_other[factor.entries] = False
        # In a few groups, a correlation can have a maximum on each side of 0.
        for index in factor.entries[~is_sd[factor.entries]]:
            first, mirrored = factor.entries[0], np.where(is_sd, NEAR, start)
            mirrored[:, first] = start[:, first]
            mirrored[:, index] = -np.copysign(
                start[:, first], best.params[:, [first, index]].prod(1)
            )
            yield Restart(~is_clear[:, first], mirrored)
    is_vague = is_other & (errors > VAGUE)
    is_vague &= is_vague.cumsum(axis=1) <= MOST_VAGUE
    for index in np.flatnonzero(is_vague.any(axis=0)):
        for shift in (-FAR, FAR):
            yield Restart(is_vague[:, index], start + shift * np.eye(len(is_free))[index])


def is_at_zero(point: Point) -> Bool[np.ndarray, "*sets n"]:
    """Which coordinates are as near to 0 as the search has come to the minimum, in standard errors."""
    nearness = 100 * np.maximum(point.decrement, point.tolerance)
    return point.params**2 <= nearness[..., None] * point.variances
