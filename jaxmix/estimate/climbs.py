"""Climbs of a likelihood. A marginal one goes by Laplace's method, and then to the accuracy asked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import optax
from jaxtyping import Int

from jaxmix.effects.terms.base import Effects, Information
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.integration import Errors, Integration, enough_nodes
from jaxmix.estimate.objectives.base import Chosen, Params
from jaxmix.estimate.objectives.independent import Independent
from jaxmix.estimate.objectives.marginal import Marginal
from jaxmix.estimate.search.loop import Search, Status, minimize
from jaxmix.estimate.search.rival import Rival
from jaxmix.likelihood.integrators.choice import ENOUGH
from jaxmix.numerics.subsets import select

# The estimated Hessian settles most climbs in 10 steps. One that it has not settled in this many is
# on a ridge, where it would need hundreds.
ROUGH_STEPS = 20
SAME_HEIGHT = 1e-6  # two climbs that end this near in log-likelihood have found one maximum
EXACT_STEPS = 40  # in a fragile model, a climb that needs more is at a pole or a jump
MOST_SD = 10.0  # outside the mean: a group's probability is then 0 or 1, and the nodes thousands


def is_fragile(batch: Batch) -> bool:
    """Whether Laplace's method is apt to break down.

    Extra zeros, or effects on the dispersion, can curve a group's likelihood upward. With several
    effects the curvature then often has a root, where the approximation is infinite.
    """
    family, terms = batch.coordinates.template.family, batch.design.terms
    curves_up = family.is_inflated or any(term.part == "dispersion" for term in terms)
    return curves_up and sum(x.is_sd.sum() for x in batch.coordinates.template.group_factors) > 1


class Mode(NamedTuple):
    """What integrating found at each set's maximum."""

    nodes: Int[np.ndarray, " sets"]
    effects: Effects
    information: Information
    error: Errors


def plain_climb(batch: Batch, nodes: int = 0, **options: Any) -> Callable[..., Search]:
    """On one objective throughout, with these options of `minimize`."""
    objective = Marginal.of(batch, nodes) if batch.design.terms else Independent(batch)
    return lambda params, chosen, rival: minimize(objective, params, chosen, rival, **options)[0]


class MarginalClimb(NamedTuple):
    """It does the costly work only at a height that the rival does not know."""

    batch: Batch
    nodes: int  # to start on: see `integrator`
    integration: Integration
    optimizer: optax.GradientTransformation | None

    def run(self, params: Params, chosen: Chosen, rival: Rival | None) -> Search:
        rough, objective = self._descend(Marginal.of(self.batch, self.nodes), params, chosen, rival)
        is_new = chosen & (rough.status != Status.ABANDONED)
        if rival:
            is_new &= ~(abs(rival.heights - rough.best.value) < SAME_HEIGHT).any(axis=0)
        # Such a climb's height is no evidence against a maximum, and nothing can be made of it.
        if is_fragile(self.batch) and self.nodes < ENOUGH and rival:
            is_new &= rough.converged
        found = self._finish(objective, rough, is_new) if is_new.any() else rough
        # A rough value must not be set against a finished one.
        best = found.best._replace(value=np.where(is_new, found.best.value, np.nan))
        height = np.where(is_new & found.converged, rough.best.value, np.nan)
        return found._replace(best=best, height=height)

    def _descend(
        self, objective: Marginal, params: Params, chosen: Chosen, rival: Rival | None = None
    ) -> tuple[Search, Marginal]:
        options = self._options(objective)
        if self.optimizer is not None:
            return minimize(objective, params, chosen, rival, optimizer=self.optimizer)
        found, objective = minimize(
            objective, params, chosen, rival, **options | {"limit": ROUGH_STEPS}
        )
        if (slow := found.status == Status.STEP_LIMIT).any():
            onward, _ = minimize(objective.exact(), found.best.params, slow, rival, **options)
            found = found.continued(slow, onward)
        return found, objective

    def _options(self, objective: Marginal) -> dict[str, Any]:
        """Of `minimize`."""
        bounds, terms = np.full(len(self.batch.is_held), np.inf), self.batch.design.terms
        if objective.nodes.max() == ENOUGH:
            for term, own in zip(terms, self.batch.coordinates.places.group_factors, strict=True):
                bounds[own.entries] = np.inf if term.part == "mean" else MOST_SD
        return {"bounds": bounds, "limit": EXACT_STEPS if is_fragile(self.batch) else None}

    def _finish(self, objective: Marginal, found: Search, chosen: Chosen) -> Search:
        unsure = chosen & (self.integration is not Integration.LAPLACE)
        # At a pole, more nodes would be spent in vain.
        is_accurate = ~(unsure & ~found.converged & is_fragile(self.batch))
        unsure, errors = unsure & is_accurate, np.full((len(chosen), 2), np.nan)
        is_accurate |= self.nodes == ENOUGH
        while (unsure := unsure & np.isfinite(found.best.value)).any():
            nodes = objective.nodes
            objective, *verdict = enough_nodes(objective, found.best, unsure, self.integration)
            is_accurate, errors = select(unsure, verdict, [is_accurate, errors])
            if (unsure := objective.nodes != nodes).any():
                onward, objective = self._descend(objective, found.best.params, unsure)
                found = found.continued(unsure, onward)
        if (found.status == Status.UNBOUNDED).any():  # only a single set has such a term
            return self._with_mode(objective, found, chosen, errors)
        # The exact Hessian gives the standard errors, and has the last word on convergence.
        options = self._options(objective)
        if self.optimizer:
            options = {"optimizer": self.optimizer, "limit": 1}
        last, objective = minimize(objective.exact(), found.best.params, chosen, **options)
        status = np.where(is_accurate, last.status, Status.INACCURATE)
        last = Search(last.best, status, found.steps + last.steps)
        return self._with_mode(objective, last, chosen, errors)

    def _with_mode(
        self, objective: Marginal, found: Search, chosen: Chosen, errors: Errors
    ) -> Search:
        integral = objective.evaluate(found.best.params, chosen)[0].integral
        return found._replace(integral=Mode(objective.nodes, *integral[1:], errors))
