"""The search for a maximum of the marginal likelihood, with as many nodes as its accuracy needs."""

from typing import NamedTuple

import numpy as np
import optax

from jaxmix.estimate.grouped_objective import GroupedObjective
from jaxmix.estimate.loop import Search, Status, minimize
from jaxmix.estimate.search import search
from jaxmix.likelihood.quadrature import LADDERS

ROUGH_STEPS = 40  # with the estimated Hessian; the exact one finishes whatever is left
# The error allowed in the log-likelihood: the first, or the second for each row if that is more.
TOTAL_ERROR, ROW_ERROR = 1e-5, 1e-9


class GroupedSearch(NamedTuple):
    search: Search
    nodes: int | None  # along each axis, or None for Laplace's method


def search_grouped(
    objective: GroupedObjective,
    start: np.ndarray,
    optimizer: optax.GradientTransformation | None,
    by_quadrature: bool,
) -> GroupedSearch:
    limit, nodes = ROUGH_STEPS if optimizer is None else None, None
    if by_quadrature:
        objective.use_nodes(nodes := 1)
    found = search(objective, start, optimizer, limit)
    steps, is_accurate = found.steps, True
    while by_quadrature and np.isfinite(found.best.value):
        enough, is_accurate = _enough_nodes(objective, found.best.params, nodes)
        objective.use_nodes(enough)
        if enough == nodes:
            break
        nodes, found = enough, minimize(objective, found.best.params, optimizer, limit=limit)
        steps += found.steps
    # The exact Hessian gives the standard errors, and has the last word on convergence.
    objective.is_exact = True
    found = minimize(
        objective, found.best.params, optimizer, limit=None if optimizer is None else 1
    )
    status = found.status if is_accurate else Status.INACCURATE
    return GroupedSearch(Search(found.best, status, steps + found.steps), nodes)


def _enough_nodes(
    objective: GroupedObjective, params: np.ndarray, least: int | None
) -> tuple[int, bool]:
    """The first rung, from `least` up, that agrees with the next; or else the last, and False."""
    allowed = max(TOTAL_ERROR, ROW_ERROR * np.count_nonzero(np.asarray(objective.design.weight)))
    previous = None
    ladder = LADDERS[objective.design.groups[0].shape[1]]
    for nodes in (n for n in ladder if n >= min(least or 1, ladder[-2])):
        objective.use_nodes(nodes)
        by_level = np.asarray(objective.posterior(params).by_level)
        # Errors of opposite signs must not hide each other, and the finer rule has one too.
        if previous and abs(by_level - previous[1]).sum() < allowed / 2:
            return max(previous[0], least or 1), True
        previous = nodes, by_level
    return ladder[-1], False
