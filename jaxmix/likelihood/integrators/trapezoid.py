"""The trapezoid rule, outward from the mode until nothing is left: accurate at any parameters.

With a step h, its error is the integrand's Fourier transform at 2π/h (Trefethen and Weideman 2014). So
the step follows from two scales: the width of the peak, and the unit of the log mean, over which
exp(-mean) turns from 1 to 0. Gauss-Hermite rules have no such bound, and two can agree by chance.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_max, segment_sum

from jaxmix.effects.terms.base import Effects
from jaxmix.likelihood.conditional import Inputs, Rows, convex
from jaxmix.likelihood.integrators.base import Integral, Integrator
from jaxmix.likelihood.integrators.frame import DONE, Frame, log_sums
from jaxmix.likelihood.mode import Peak, search_peak

# For each e-fold of accuracy, the frequency must rise by this much for each unit of the predictor: for
# the skewness of a gamma's logarithm, or for the cliff alone, whose transform is Γ(it).
SKEWNESS, CLIFF = 0.39, 0.68
NEAR_MODE = 0.1  # a last step this long leaves the centre within 0.005 of it
SECOND_PEAK = 0.45  # of the step, for a group of zeros whose other peak may be that much narrower
MOST_STEPS = 4000  # each way: at an SD of 5, a group of zeros needs 60. Past them it is NaN


class Trapezoid(Integrator):
    """A piece for each level of the outermost grouping."""

    error: float = eqx.field(static=True)  # in each level's integral, if the floats can show it
    name = "the trapezoid rule"

    def integrate(self, rows: Rows, inputs: Inputs, start: Effects) -> Integral:
        # The sum does not depend on where its nodes are. So they need no derivative, and their centre
        # need only be within the peak, whose width is at least 1 over the root of the counts.
        last_shift = jnp.minimum(NEAR_MODE, 2 * (rows.weight @ rows.count) ** -0.25)
        peak = search_peak(*lax.stop_gradient((inputs, rows, start, last_shift)))
        return Integral(self.about(peak, rows, inputs), peak.effects, peak.information)

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        error = max(self.error, 8 * float(jnp.finfo(peak.log_probs.dtype).eps))
        roots = _scaled_to_steps(peak, rows, lax.stop_gradient(inputs), math.log(2 / error))
        frame = Frame.about(peak.effects, roots, rows, inputs)
        walk = _Walk(_steps_past_plateau(peak, rows, roots, error), error)
        return log_sums(frame, rows, walk) + frame.log_volumes(rows)


class _Walk(NamedTuple):
    """Over the whole numbers: up from 0, and then down from -1."""

    least: Array  # steps down
    negligible: Any  # a node with less than this share of every level's sum ends the walk

    def node(self, count: Array, dtype: Any) -> tuple[Array, Array]:
        log_weight = jnp.where(abs(count) < MOST_STEPS, -math.log(2 * math.pi) / 2, jnp.nan)
        return count.astype(dtype), log_weight.astype(dtype)

    def after(self, count: Array, shares: Array) -> Array:
        goes_on = (shares > self.negligible).any() | (count < 0) & (-count < self.least)
        goes_on &= abs(count) < MOST_STEPS
        onward, turn = jnp.where(count < 0, count - 1, count + 1), jnp.where(count < 0, DONE, -1)
        return jnp.where(goes_on, onward, turn)


def _scaled_to_steps(peak: Peak, rows: Rows, inputs: Inputs, folds: float) -> tuple:
    """Each axis gets a step of its own in each level, by the row that it moves most."""
    # Rows that curve upward here may curve downward nearby, so they must not lengthen the step.
    roots = rows.solver.roots(rows.factorize(inputs.loadings, convex(peak.information)))
    linear = Frame.about(peak.effects, roots, rows, inputs).linear.values()
    reach = jnp.stack([abs(x.reach) for x in linear if x.reach is not None]).max(axis=0)
    solver, scaled, axis = rows.solver, list(roots), 0
    for depth, i in enumerate(solver.chain):
        axes = slice(axis, axis := axis + solver.shapes[i][1])
        most = segment_max(reach[:, axes], rows.terms[i].codes, solver.shapes[i][0]).clip(0)
        of_peak = math.sqrt(2 * folds) + SKEWNESS * folds * most
        step = 2 * math.pi / jnp.maximum(of_peak, CLIFF * folds * most)
        if rows.family.is_inflated and solver.line == 1:
            step *= jnp.where(_is_empty(rows, rows.terms[i]), SECOND_PEAK, 1)[:, None]
        for below in range(depth, -1, -1):
            own = solver.chain[below]
            scaled[own] = scaled[own].at[:, :, axes].multiply(step[:, None])
            step = step[solver.parents[below - 1]] if below else step
    return tuple(scaled)


def _steps_past_plateau(peak: Peak, rows: Rows, roots: tuple, error: float) -> Array:
    """With extra zeros, a group of zeros can have a second peak at a low mean, beyond a deep valley.

    Its likelihood is at most 1, so there is none where the prior alone is negligible.
    """
    if rows.solver.line > 1 or not rows.family.is_inflated:
        return jnp.int32(0)
    (term,), mode, step = rows.terms, peak.effects[0][:, 0], roots[0][:, 0, 0]
    height = segment_sum(peak.log_probs, term.codes, term.levels) - mode**2 / 2
    distance = mode + jnp.sqrt(-2 * (height + math.log(error)))
    steps = jnp.where(_is_empty(rows, term), distance / step, 0).max()
    return steps.clip(0, MOST_STEPS - 1).astype(jnp.int32)


def _is_empty(rows: Rows, term: Any) -> Array:
    """Which levels have rows, and only zeros in them."""
    return segment_max(jnp.where(rows.weight > 0, rows.count, -1), term.codes, term.levels) == 0
