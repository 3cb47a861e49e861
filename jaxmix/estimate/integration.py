"""How accurately the effects are integrated out, and how much error that leaves."""

import enum

import numpy as np

from jaxmix.estimate.batch import Batch
from jaxmix.estimate.objectives.base import Chosen, Values
from jaxmix.estimate.objectives.marginal import Marginal
from jaxmix.estimate.search.loop import Search
from jaxmix.estimate.search.point import Point
from jaxmix.estimate.search.restarts import NEAR
from jaxmix.likelihood.integrators.quadrature import ladder
from jaxmix.model.design import Design

# The error allowed in the log-likelihood: the first, or the second for each row if that is more.
TOTAL_ERROR, ROW_ERROR = 1e-5, 1e-9
# Or, where only the estimates must be right, this times the root of the rows: an error's pull on an
# estimate, in standard errors, shrinks with that root.
ROOT_ERROR = 1e-4
# Laplace's leading error is a polynomial of degree 6, and 4 nodes are the fewest that integrate it.
TRIAL_NODES = 4, 7, 9
LAPLACE_SHIFT = 0.09  # in standard errors: a tenth, less a margin for the step's being linear


class Integration(enum.Enum):
    LAPLACE = enum.auto()
    ACCURATE = enum.auto()
    AS_NEEDED = enum.auto()  # Laplace's method, unless a better integral would move an estimate

    def allowed_error(self, design: Design) -> Values:
        rows = np.count_nonzero(np.asarray(design.weight), -1)
        if self is Integration.AS_NEEDED:
            return ROOT_ERROR * np.sqrt(rows)
        return np.maximum(TOTAL_ERROR, ROW_ERROR * rows)


def enough_nodes(
    objective: Marginal, point: Point, chosen: Chosen, integration: Integration
) -> tuple[Marginal, Chosen]:
    """On the first rung, from a set's own up, that agrees with the next; or else the last, and False."""
    design, least = objective.batch.design, objective.nodes
    rungs, allowed = ladder(design.solver), integration.allowed_error(design)
    enough, pending = np.where(chosen, rungs[-1], least), chosen
    coarser, trial = np.full((len(least), 1), np.nan), objective
    for below, nodes in zip((0, *rungs), rungs, strict=False):
        if not (tried := pending & (np.minimum(least, rungs[-2]) <= nodes)).any():
            continue
        found, trial = trial.on_nodes(np.full_like(least, nodes)).evaluate(point.params, tried)
        pieces = np.asarray(found.integral.pieces)
        # Errors of opposite signs must not hide each other, and the finer rule has one too.
        agrees = tried & (abs(pieces - coarser).sum(axis=1) < allowed / 2)
        enough = np.where(agrees, np.maximum(below, least), enough)
        pending, coarser = pending & ~agrees, np.where(tried[:, None], pieces, np.nan)
    return objective.on_nodes(enough)._replace(recent=trial.recent), ~pending


@np.errstate(all="ignore")  # a search that failed may have ended anywhere
def laplace_suffices(batch: Batch, found: Search, chosen: Chosen) -> Chosen:
    """Whether one Newton step under a better integral, from Laplace's maximum, would be negligible."""
    coordinates, best = batch.coordinates, found.best
    # On a boundary the slope is 0 by symmetry, so it is taken just inside.
    on_boundary = best.at_zero & (coordinates.is_root | coordinates.is_sd)
    params = np.where(on_boundary, NEAR, best.params)
    suffices, unsure, coarser = np.zeros_like(chosen), chosen & found.converged, 0 * params
    for nodes in TRIAL_NODES:
        if not unsure.any():
            break
        trial, _ = Marginal.of(batch, nodes, found.integral.effects).evaluate(params, unsure)
        gradient = np.asarray(trial.gradient)
        unsure &= (gradient > 0).all(axis=1, where=on_boundary)
        # A trial's own error is taken to be as large as its change from the one before.
        suffices |= unsure & (best.pull(gradient) + best.pull(gradient - coarser) < LAPLACE_SHIFT)
        unsure, coarser = unsure & ~suffices & (best.pull(gradient) < 2 * LAPLACE_SHIFT), gradient
    return suffices
