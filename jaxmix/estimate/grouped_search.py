"""The search for a maximum of the marginal likelihood, with as many nodes as its accuracy needs."""

import numpy as np
import optax
from jaxtyping import Int

from jaxmix.estimate.grouped_objective import GroupedObjective
from jaxmix.estimate.loop import Search, Status, minimize
from jaxmix.estimate.objective import Chosen, Params
from jaxmix.estimate.search import search
from jaxmix.likelihood.quadrature import LADDERS
from jaxmix.numerics.subsets import select

ROUGH_STEPS = 40  # with the estimated Hessian; the exact one finishes whatever is left
# The error allowed in the log-likelihood: the first, or the second for each row if that is more.
TOTAL_ERROR, ROW_ERROR = 1e-5, 1e-9


def search_grouped(
    objective: GroupedObjective,
    start: Params,
    chosen: Chosen,
    optimizer: optax.GradientTransformation | None,
) -> Search:
    """Under quadrature, it leaves the objective with the nodes that each set needed."""
    limit, is_accurate = ROUGH_STEPS if optimizer is None else None, np.ones_like(chosen)
    found = search(objective, start, chosen, optimizer, limit)
    unsure = chosen & objective.by_quadrature
    while (unsure := unsure & np.isfinite(found.best.value)).any():
        enough, agrees = _enough_nodes(objective, found.best.params, unsure)
        is_accurate = np.where(unsure, agrees, is_accurate)
        if (unsure := enough != objective.nodes).any():
            objective.use_nodes(enough)
            again = minimize(objective, found.best.params, unsure, optimizer, limit=limit)
            found = select(unsure, again, found)._replace(steps=found.steps + again.steps)
    # The exact Hessian gives the standard errors, and has the last word on convergence.
    limit = None if optimizer is None else 1
    last = minimize(objective.exact(), found.best.params, chosen, optimizer, limit=limit)
    status = np.where(is_accurate, last.status, Status.INACCURATE)
    return Search(last.best, status, found.steps + last.steps)


def _enough_nodes(
    objective: GroupedObjective, params: Params, chosen: Chosen
) -> tuple[Int[np.ndarray, " sets"], Chosen]:
    """The first rung, from a set's own up, that agrees with the next; or else the last, and False."""
    design, least = objective.batch.design, objective.nodes
    allowed = np.maximum(TOTAL_ERROR, ROW_ERROR * np.count_nonzero(np.asarray(design.weight), -1))
    ladder = LADDERS[design.groups[0].shape[1]]
    enough, pending = np.where(chosen, ladder[-1], least), chosen
    coarser = np.full((len(params), 1), np.nan)
    for below, nodes in zip((0, *ladder), ladder, strict=False):
        if not (tried := pending & (np.minimum(least, ladder[-2]) <= nodes)).any():
            continue
        by_level = objective.by_level(params, tried, nodes)
        # Errors of opposite signs must not hide each other, and the finer rule has one too.
        agrees = tried & (abs(by_level - coarser).sum(axis=1) < allowed / 2)
        enough = np.where(agrees, np.maximum(below, least), enough)
        pending, coarser = pending & ~agrees, np.where(tried[:, None], by_level, np.nan)
    return enough, ~pending
