"""The search for the highest maximum, when there may be one on a boundary and another inside."""

import numpy as np
import optax

from jaxmix.estimate.loop import Search, minimize
from jaxmix.estimate.objective import Chosen, Objective, Params
from jaxmix.estimate.restarts import restarts
from jaxmix.numerics.subsets import select

CLEARLY = 1e-4  # in the log-likelihood


def search(
    objective: Objective,
    start: Params,
    chosen: Chosen,
    optimizer: optax.GradientTransformation | None,
    limit: int | None = None,
) -> Search:
    found = minimize(objective, start, chosen, optimizer, limit=limit)
    converged = found.converged
    for restart in restarts(objective.batch.coordinates, start, found.best):
        if not (tried := restart.chosen & converged).any():
            continue
        best, steps = found.best, found.steps
        to_beat = np.where(restart.is_probe, best.value, np.inf)
        other = minimize(objective, restart.params, tried, optimizer, to_beat, limit=limit)
        # A clearly higher point shows that the best is no answer, even if it is no maximum itself.
        margin = np.where(other.converged, 0, CLEARLY) + 1000 * best.tolerance
        is_better = tried & (other.best.value < best.value - margin)
        found = select(is_better, other, found)._replace(steps=steps + other.steps)
    return found
