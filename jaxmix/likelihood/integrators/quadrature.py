"""Adaptive Gauss-Hermite quadrature: few nodes, and smooth in the parameters, as a search needs."""

__lazy_modules__ = ["scipy.special"]

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int
from scipy.special import roots_hermitenorm

from jaxmix.effects.solvers.nested import Nested
from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.integrators.frame import DONE, Frame, log_sums
from jaxmix.likelihood.mode import Peak
from jaxmix.numerics.arrays import Numbers

# The nodes along each axis that a fit tries in turn, by the number of axes. They grow by a third, so
# that the first to agree with the next is near the fewest;
# over several axes, the trapezoid rule costs less than any more would.
LADDERS = {
    1: (5, 7, 9, 12, 16, 22, 32, 48, 72, 128, 256, 512, 1024, 2048),
    2: (4, 5, 7, 9, 12, 16, 22),
    3: (4, 5, 7, 9, 12),
}
FARTHEST = 37.0  # beyond this node the weights underflow


class Quadrature(Integrator):
    """A piece for each level of the outermost grouping. With one node it is Laplace's method."""

    nodes: Int[Numbers, "*sets"]  # along each axis
    name = "adaptive quadrature"

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        frame = Frame.about(peak.effects, rows.solver.roots(peak.factor), rows, inputs)
        return log_sums(frame, rows, self) + frame.log_volumes(rows)

    @property
    def size(self) -> Array:
        """How many of the nodes are kept."""
        return jnp.asarray(_table()[3])[self.nodes]

    def node(self, count: Array, dtype: Any) -> tuple[Array, Array]:
        x, log_weight, start, _ = _table()
        at = jnp.asarray(start)[self.nodes] + count
        return jnp.asarray(x, dtype)[at], jnp.asarray(log_weight, dtype)[at]

    def after(self, count: Array, shares: Array) -> Array:
        return jnp.where(count + 1 < self.size, count + 1, DONE)


def ladder(solver: Any) -> tuple[int, ...]:
    """The numbers of nodes to try. There are none for a structure that quadrature cannot take."""
    return LADDERS.get(solver.line, ()) if isinstance(solver, Nested) else ()


@functools.cache
def _table() -> tuple[np.ndarray, ...]:
    """Every rung's rule end to end, so that more nodes need no new program."""
    rungs = sorted({1, *(nodes for ladder in LADDERS.values() for nodes in ladder)})
    rules = [np.array(roots_hermitenorm(n)) for n in rungs]  # NumPy's overflows past 300 nodes
    rules = [rule[:, abs(rule[0]) < FARTHEST] for rule in rules]
    (x, weight), sizes = np.hstack(rules), np.zeros(rungs[-1] + 1, np.int32)
    sizes[rungs] = [rule.shape[1] for rule in rules]
    log_weight = np.log(weight / math.sqrt(2 * math.pi)) + x * x / 2
    return x, log_weight, sizes.cumsum(dtype=np.int32) - sizes, sizes
