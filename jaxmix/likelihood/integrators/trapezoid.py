"""The trapezoid rule, outward from the mode until nothing is left: right at any parameters, unchecked.

With a step h, its error is the integrand's Fourier transform at 2π/h (Trefethen and Weideman 2014). So
the step follows from two scales: the width of the peak, and the unit of the log mean, over which
exp(-mean) turns from 1 to 0. Gauss-Hermite rules have no such bound, and two can agree by chance.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_max, segment_sum

from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.integrators.frame import DONE, Frame, log_sums
from jaxmix.likelihood.mode import Peak

# The frequency at which that transform falls to about 1e-8: that of a normal peak, in its own SDs; what a
# gamma's skewness adds, and that of exp(-mean) alone, both for each unit of the predictor.
OF_NORMAL, OF_SKEWNESS, OF_CLIFF = 6.5, 7.0, 12.5
NEGLIGIBLE = 1e-8  # a node with less of every level's sum ends the walk
MOST_STEPS = 4000  # each way: at an SD of 5, a group of zeros needs 60


class Trapezoid(Integrator):
    """A piece for each level of the outermost grouping."""

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        # The sum does not depend on where its nodes are, so they need no derivative.
        peak, fixed = lax.stop_gradient((peak, inputs))
        roots = _scaled_to_steps(rows.solver.roots(peak.factor), peak, rows, fixed)
        frame = Frame.about(peak.effects, roots, rows, inputs)
        walk = _Walk(_steps_past_plateau(peak, rows, roots))
        return log_sums(frame, rows, walk) + frame.log_volumes(rows)


class _Walk(NamedTuple):
    """Over the whole numbers: up from 0, and then down from -1."""

    least: Array  # steps down

    def node(self, count: Array, dtype: Any) -> tuple[Array, Array]:
        return count.astype(dtype), jnp.array(-math.log(2 * math.pi) / 2, dtype)

    def after(self, count: Array, shares: Array) -> Array:
        goes_on = (shares > NEGLIGIBLE).any() | (count < 0) & (-count < self.least)
        goes_on &= abs(count) < MOST_STEPS
        return jnp.where(
            count >= 0, jnp.where(goes_on, count + 1, -1), jnp.where(goes_on, count - 1, DONE)
        )


def _scaled_to_steps(roots: tuple, peak: Peak, rows: Rows, inputs: Inputs) -> tuple:
    """Each axis gets a step of its own in each level, by the row that it moves most."""
    linear = Frame.about(peak.effects, roots, rows, inputs).linear.values()
    reach = jnp.stack([abs(x.reach) for x in linear if x.reach is not None]).max(axis=0)
    solver, scaled, axis = rows.solver, list(roots), 0
    for depth, i in enumerate(solver.chain):
        axes = slice(axis, axis := axis + solver.shapes[i][1])
        most = segment_max(reach[:, axes], rows.terms[i].codes, solver.shapes[i][0]).clip(0)
        step = 2 * math.pi / jnp.maximum(OF_NORMAL + OF_SKEWNESS * most, OF_CLIFF * most)
        for below in range(depth, -1, -1):
            own = solver.chain[below]
            scaled[own] = scaled[own].at[:, :, axes].multiply(step[:, None])
            step = step[solver.parents[below - 1]] if below else step
    return tuple(scaled)


def _steps_past_plateau(peak: Peak, rows: Rows, roots: tuple) -> Array:
    """With extra zeros, a group of zeros can have a second peak at a low mean, beyond a deep valley.

    Its likelihood is at most 1, so there is none where the prior alone is negligible.
    """
    if rows.solver.line > 1:
        return jnp.int32(0)
    (term,), mode, step = rows.terms, peak.effects[0][:, 0], roots[0][:, 0, 0]
    height = segment_sum(peak.log_probs, term.codes, term.levels) - mode**2 / 2
    is_empty = segment_sum(rows.count, term.codes, term.levels) == 0
    distance = mode + jnp.sqrt(-2 * (height + math.log(NEGLIGIBLE)))
    return jnp.where(is_empty, distance / step, 0).max().clip(0, MOST_STEPS).astype(jnp.int32)
