"""How accurately the effects are integrated out, and how much error that leaves."""

import enum

import numpy as np
from jaxtyping import Float

from jaxmix.estimate.batch import Batch
from jaxmix.estimate.objectives.base import Chosen, Values
from jaxmix.estimate.objectives.marginal import FEW_ROWS, Marginal
from jaxmix.estimate.search.loop import Search
from jaxmix.estimate.search.point import Point
from jaxmix.estimate.search.restarts import NEAR
from jaxmix.likelihood.integrators.choice import ENOUGH, LEVEL_ERROR, ladder, takes_quadrature
from jaxmix.likelihood.integrators.propagation import QUICK_NODES
from jaxmix.model.design import Design

# The error allowed in the log-likelihood: the first, or the second for each row if that is more.
TOTAL_ERROR, ROW_ERROR = 1e-5, 1e-9
# Or, where only the estimates must be right, this times the root of the rows: an error's pull on an
# estimate, in standard errors, shrinks with that root.
ROOT_ERROR = 1e-4
# Laplace's leading error is a polynomial of degree 6, and 4 nodes are the fewest that integrate it.
TRIAL_NODES = 4, 7, 9
LAPLACE_SHIFT = 0.09  # in standard errors: a tenth, less a margin for the step's being linear

# With the most nodes, an integral that may still move an estimate by more than this has failed.
MOST_SHIFT = 0.5
SETTLED_SHIFT, SETTLED_ERROR = 0.01, 0.02  # two rules agree also if they are this near in both ways

# What an integral may be off by: in the log-likelihood, and in any estimate's standard errors.
type Errors = Float[np.ndarray, "sets 2"]


class Integration(enum.Enum):
    LAPLACE = enum.auto()
    AS_NEEDED = enum.auto()  # Laplace's method, unless a better integral would move an estimate
    IMPROVED = enum.auto()  # that better integral
    ACCURATE = enum.auto()  # quadrature, to the last digits that anyone reads of a log-likelihood

    def is_strict(self, design: Design) -> bool:
        """Over a single effect, more nodes cost little."""
        return self is Integration.ACCURATE or sum(term.shape[1] for term in design.terms) == 1

    def allowed_error(self, design: Design) -> Values:
        rows = np.count_nonzero(np.asarray(design.weight), -1)
        strict = np.maximum(TOTAL_ERROR, ROW_ERROR * rows)
        return strict if self.is_strict(design) else ROOT_ERROR * np.sqrt(rows)


@np.errstate(all="ignore")
def enough_nodes(
    objective: Marginal, point: Point, chosen: Chosen, integration: Integration
) -> tuple[Marginal, Chosen, Errors]:
    """On the first rung, from a set's own up, that agrees with the next, or else on the last.

    With it come whether that is accurate enough, and the gap between the last two rungs tried.
    """
    design, least = objective.batch.design, objective.nodes
    rungs, allowed = ladder(design), integration.allowed_error(design)
    is_lenient = not integration.is_strict(design)
    enough, pending, trial = np.where(chosen, rungs[-1], least), chosen, objective
    coarser, errors = [np.full((len(least), 1), np.nan)] * 2, np.full((len(least), 2), np.nan)
    first = np.where(least == ENOUGH, np.inf, np.minimum(least, rungs[-2]))
    for below, nodes in zip((0, *rungs), rungs, strict=False):
        if not (tried := pending & (first <= nodes)).any():
            continue
        found, trial = trial.on_nodes(np.full_like(least, nodes)).evaluate(point.params, tried)
        finer = np.asarray(found.integral.pieces), np.asarray(found.gradient)
        gaps, shift = finer[0] - coarser[0], point.pull(finer[1] - coarser[1])
        errors[tried] = np.column_stack([abs(gaps).sum(axis=1), shift])[tried]
        # Errors of opposite signs must not hide each other, and the finer rule has one too.
        agrees = abs(gaps).sum(axis=1) < allowed / 2
        agrees |= is_lenient & (abs(gaps).sum(axis=1) < SETTLED_ERROR) & (shift < SETTLED_SHIFT)
        enough = np.where(tried & agrees, np.maximum(below, least), enough)
        pending = pending & ~(tried & agrees)
        coarser = [np.where(tried[:, None], x, np.nan) for x in finer]
    if rungs[-1] == ENOUGH:
        errors[enough == ENOUGH] = LEVEL_ERROR * sum(term.levels for term in design.terms)
        pending = np.zeros_like(pending)
    is_accurate = ~pending | is_lenient & (errors[:, 1] < MOST_SHIFT)
    return objective.on_nodes(enough)._replace(recent=trial.recent), is_accurate, errors


@np.errstate(all="ignore")  # a search that failed may have ended anywhere
def laplace_suffices(batch: Batch, found: Search, chosen: Chosen) -> tuple[Chosen, Errors]:
    """Whether one Newton step under a better integral, from Laplace's maximum, would be negligible."""
    coordinates, best = batch.coordinates, found.best
    # On a boundary the slope is 0 by symmetry, so it is taken just inside.
    on_boundary = best.at_zero & (coordinates.is_root | coordinates.is_sd)
    params, is_idle = np.where(on_boundary, NEAR, best.params), coordinates.is_idle(best.params)
    suffices, unsure, coarser = np.zeros_like(chosen), chosen & found.converged, 0 * params
    errors = np.full((len(chosen), 2), np.nan)
    for nodes in _trial_nodes(batch.design):
        if not unsure.any():
            break
        trial, _ = Marginal.of(batch, nodes, found.integral.effects).evaluate(params, unsure)
        gradient = np.where(is_idle, 0, trial.gradient)
        shift = best.pull(gradient)
        errors[unsure] = np.column_stack([abs(np.asarray(trial.value) - best.value), shift])[unsure]
        unsure &= (gradient > 0).all(axis=1, where=on_boundary & ~is_idle)
        # A trial's own error is taken to be as large as its change from the one before.
        suffices |= unsure & (shift + best.pull(gradient - coarser) < LAPLACE_SHIFT)
        unsure, coarser = unsure & ~suffices & (shift < 2 * LAPLACE_SHIFT), gradient
    return suffices, errors


def _trial_nodes(design: Design) -> tuple[int, ...]:
    if takes_quadrature(design):
        return TRIAL_NODES
    # On few rows, a quick look would take longer to compile than it could save.
    return (QUICK_NODES,) * (design.count.shape[1] > FEW_ROWS) + ladder(design)
