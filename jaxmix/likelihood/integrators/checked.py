"""Quadrature that adds nodes until it is accurate, wherever the parameters are."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.integrators.quadrature import Quadrature, ladder
from jaxmix.likelihood.mode import Peak

ROUNDINGS = 16  # two rules agree if they are this many rounding errors apart


class Checked(Integrator):
    """It takes the first rung of the ladder that agrees with the next, or else the last."""

    least: int = eqx.field(static=True)  # nodes
    total: float = eqx.field(static=True)  # the error allowed in the sum of the pieces
    each: float = eqx.field(static=True)  # or in every one of them

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        rungs = jnp.array([n for n in ladder(rows.solver) if n >= self.least])
        fixed = lax.stop_gradient((peak, rows, inputs))

        def climb(state: tuple) -> tuple:
            rung, coarser, _ = state
            pieces = Quadrature(rungs[rung]).about(*fixed)
            gap = abs(pieces - coarser) - ROUNDINGS * jnp.finfo(pieces.dtype).eps * abs(pieces)
            agrees = (jnp.maximum(gap, 0).sum() < self.total / 2) | (gap.max() < self.each / 2)
            return rung + 1, pieces, agrees | jnp.isnan(pieces).any()

        unknown: Any = jnp.full_like(peak.factor[-1][0].scale, jnp.inf)
        rung, _, agrees = lax.while_loop(
            lambda state: ~state[2] & (state[0] < len(rungs)), climb, (0, unknown, False)
        )
        return Quadrature(rungs[jnp.maximum(rung - 1 - agrees, 0)]).about(peak, rows, inputs)
