"""The search for the highest maximum, when there may be one on a boundary and another inside."""

from collections.abc import Callable

import numpy as np

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.objectives.base import Chosen, Params
from jaxmix.estimate.search.loop import Search
from jaxmix.estimate.search.restarts import restarts
from jaxmix.estimate.search.rival import Rival
from jaxmix.estimate.start import Starts
from jaxmix.numerics.subsets import select

CLEARLY = 1e-4  # in the log-likelihood: more than any converged climb falls short by

# Each chosen set's maximum nearest to the start, unless the rival shows that it is not worth reaching.
type Climb = Callable[[Params, Chosen, Rival | None], Search]


def highest(
    climb: Climb, coordinates: Coordinates, starts: Starts, chosen: Chosen
) -> tuple[Search, Rival]:
    """And what all the climbs have shown."""
    found = climb(starts.first, chosen, None)
    converged, rival = found.converged, Rival.first(found, coordinates.is_even)
    for restart in restarts(coordinates, starts, found.best):
        if not (tried := restart.chosen & converged).any():
            continue
        best = found.best
        other = climb(restart.params, tried, rival._replace(point=best, is_probe=restart.is_probe))
        # A clearly higher point shows that the best is no answer, even if it is no maximum itself.
        margin = np.where(other.converged, 0, CLEARLY) + 1000 * best.tolerance
        steps, rival = found.steps + other.steps, rival.knowing(other)
        if (is_better := tried & (other.best.value < best.value - margin)).any():
            found = select(is_better, other, found)
        found = found._replace(steps=steps)
    return found, rival
