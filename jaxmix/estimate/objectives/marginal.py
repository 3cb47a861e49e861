"""For rows that share effects. The gradient is exact, and the Hessian is so only when that is asked."""

from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Bool, Int

from jaxmix.devices import split_along
from jaxmix.effects.terms.base import Effects
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.coordinates import without_idle
from jaxmix.estimate.objectives import curvature, evaluation
from jaxmix.estimate.objectives.base import Chosen, Params, Values
from jaxmix.estimate.objectives.curvature import Hessians
from jaxmix.estimate.objectives.evaluation import Evaluation
from jaxmix.likelihood.independent import Quadratic
from jaxmix.likelihood.integrators.base import Integral, Integrator
from jaxmix.likelihood.integrators.choice import ENOUGH, integrator
from jaxmix.numerics.subsets import select

SHORT_STEP = 1e-4  # the exact Hessian serves this far from where it was taken, to four digits
UPDATED_STEP = 0.15  # over a longer step, a secant update costs more steps than a fresh estimate
FEW_ROWS = 4096  # up to here, differencing takes less time than compiling the exact formula would
REMEMBERED = 2  # evaluations: each stage of a search starts at one of the last stage's
POOR = 20.0  # the effects at a point this far below the best could overflow at a good one


class Anchor(NamedTuple):
    """Where each set's Hessian was last found."""

    params: Params
    gradient: Params
    hessian: Hessians


class Marginal(NamedTuple):
    """It is a value: a method that learns something returns a new one."""

    batch: Batch
    nodes: Int[np.ndarray, " sets"]  # see `integrator`
    effects: Effects  # where the search for the mode starts
    lowest: Values  # so far
    anchor: Anchor
    mean: Int[np.ndarray, " columns"]  # the places of its coefficients
    is_sd: Bool[np.ndarray, " n"]
    is_exact: bool = False
    recent: tuple[tuple[bytes, Evaluation], ...] = ()

    @classmethod
    def of(cls, batch: Batch, nodes: int, effects: Effects = ()) -> Self:
        shape = sets, _ = batch.coordinates.unit.shape
        start = effects or tuple(np.zeros((sets, *term.shape)) for term in batch.design.terms)
        anchor = Anchor(np.full(shape, np.inf), np.zeros(shape), _of_held(batch))
        start = jax.device_put(start, split_along(batch.mesh, 0))
        layout = batch.coordinates.places.coef["mean"], batch.coordinates.is_sd
        return cls(batch, np.full(sets, nodes), start, np.full(sets, np.inf), anchor, *layout)

    @property
    def integrator(self) -> Integrator:
        return integrator(self.batch.design, self.nodes)

    def exact(self) -> Self:
        nowhere = np.full_like(self.anchor.params, np.inf)
        return self._replace(is_exact=True, anchor=self.anchor._replace(params=nowhere))

    def on_nodes(self, nodes: Int[np.ndarray, " sets"]) -> Self:
        # A secant across two rules would be meaningless, but the curvature carries over.
        gradient = np.where((nodes != self.nodes)[:, None], np.nan, self.anchor.gradient)
        return self._replace(nodes=nodes, anchor=self.anchor._replace(gradient=gradient))

    def traceable(self) -> Partial:
        return Partial(evaluation.lone_value, self.batch, self.integrator, self.effects)

    def evaluate(self, params: Params, chosen: Chosen) -> tuple[Evaluation, Self]:
        key = params.tobytes() + chosen.tobytes() + self.nodes.tobytes()
        if known := dict(self.recent).get(key):
            return known, self
        found = evaluation.evaluate(self.batch, self.integrator, self.effects, params, chosen)
        return found, self._replace(recent=(*self.recent, (key, found))[-REMEMBERED:])

    def expand(self, params: Params, chosen: Chosen, ceiling: Values) -> tuple[Quadratic, Self]:
        found, own = self.evaluate(params, chosen)
        value, gradient = np.asarray(found.value), np.asarray(found.gradient)
        is_finite = chosen & np.isfinite(value[:, None] + gradient).all(axis=1)
        is_good, effects = is_finite & (value < own.lowest + POOR), found.integral.effects
        if not is_good.all():
            effects = select(is_good, effects, own.effects)
            effects = jax.device_put(effects, split_along(own.batch.mesh, 0))
        lowest = np.where(is_good, np.minimum(value, own.lowest), own.lowest)
        own = own._replace(effects=effects, lowest=lowest)
        anchor = own._moved(params, is_finite & (value <= ceiling), gradient, found.integral)
        hessian = select(is_finite, anchor.hessian, np.eye(params.shape[1]))
        total = Quadratic(value, gradient, hessian)
        return without_idle(own.batch.coordinates, params, total), own._replace(anchor=anchor)

    def _moved(
        self, params: Params, chosen: Chosen, gradient: Params, integral: Integral
    ) -> Anchor:
        step, hessian = params - self.anchor.params, self.anchor.hessian
        is_far = chosen & (abs(step).max(axis=1) > (SHORT_STEP if self.is_exact else UPDATED_STEP))
        if not self.is_exact:
            hessian = curvature.bfgs_update(hessian, step, gradient - self.anchor.gradient)
        if is_far.any():
            hessian = select(is_far, self._hessian(params, is_far, gradient, integral), hessian)
        moves = is_far if self.is_exact else chosen
        return select(moves, Anchor(params, gradient, hessian), self.anchor)

    def _hessian(
        self, params: Params, chosen: Chosen, gradient: Params, integral: Integral
    ) -> Hessians:
        def gradient_at(moved: Params) -> Params:
            return evaluation.evaluate(self.batch, self.integrator, self.effects, moved, chosen)[1]

        # Where the mean's many coefficients have a formula, only the few others are differenced.
        known, free, mean = _of_held(self.batch), ~np.asarray(self.batch.is_held), self.mean
        others = free.copy()
        of_mean = self._by_formula(params, chosen, integral) if free[mean].any() else None
        if of_mean is not None:
            known[:, mean[:, None], mean] += np.asarray(of_mean)
            others[mean] = False
        # The trapezoid rule's nodes come and go, which is noise in its gradient too.
        is_noisy = self.is_exact and (
            self.nodes.max() == ENOUGH
            or np.asarray(integral.information["mean"]["mean"]).max() > curvature.NOISY_INFORMATION
        )
        hessian = curvature.differenced(gradient_at, params, gradient, others, known, is_noisy)
        if not self.is_exact:
            vectors, matrices = np.ix_(chosen, free), np.ix_(chosen, free, free)
            hessian[matrices] = curvature.made_convex(
                hessian[matrices], params[vectors], gradient[vectors], self.is_sd[free]
            )
        return hessian

    def _by_formula(self, params: Params, chosen: Chosen, integral: Integral) -> Array | None:
        design = self.batch.design
        has_formula = [term.part for term in design.terms] == ["mean"] and self.nodes.max() < ENOUGH
        if has_formula and design.count.shape[1] > FEW_ROWS:
            # Louis's formula holds for an accurate integral, and not for one on a single node.
            is_laplace = not self.nodes.any() or (self.is_exact and self.nodes[chosen].max() == 1)
            nodes = None if is_laplace else self.nodes
            return evaluation.exact_information(self.batch, nodes, integral, params, chosen)
        if self.is_exact:
            return None
        return evaluation.rough_information(self.batch, integral.information, params, chosen)


def _of_held(batch: Batch) -> Hessians:
    """A held coordinate has no gradient, so any curvature keeps it still."""
    diagonal = np.diag(float(batch.nobs) * np.asarray(batch.is_held))
    return np.tile(diagonal, (len(batch.coordinates.unit), 1, 1))
