"""Expectation propagation (Minka 2001), for any structure, with its leading corrections.

Each row's likelihood gets a normal stand-in, its site, such that the row's predictors have the same
mean and variance under either. That needs an integral over one row's predictors, however many effects
there are. Importance sampling over all the effects does not scale so: the variance of its log weights
grows in proportion to the number of sparse levels.

The sweeps start from Laplace's method and their number is fixed, so the result is smooth in the
parameters, and its gradient exact.
"""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from numpy.polynomial.hermite_e import hermegauss

from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators import pairs
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.integrators.sites import Normal, Sites
from jaxmix.likelihood.mode import Peak
from jaxmix.numerics.arrays import Numbers

# A rough rule and a fine one, as nodes along each axis, by the number of parts that have effects.
# Their gap is part of the error that a fit states.
LADDERS = {1: (12, 20), 2: (7, 10), 3: (5, 6)}
# The share of each update that is taken: all the rows move at once, and so can overshoot together.
# Each update leaves about a quarter of the error, which enters the result squared.
DAMPING, SWEEPS = 0.8, 6
# A quick look tells whether Laplace's error matters, at a tenth of the cost.
QUICK_NODES, QUICK_SWEEPS, QUICK_ANCHORS = 4, 2, 32
# `pairs` takes an eighth of the rows as anchors, within these bounds. Its noise is then about 5 %, of a
# correction that grows with the root of the rows.
LEAST_ANCHORS, MOST_ANCHORS = 256, 1024
MOST_KEPT = 2**22  # with more numbers in a sweep, the gradient repeats it, and holds only one


class Propagation(Integrator):
    """Two rules of a ladder differ in every setting, so that their gap shows the error of each."""

    nodes: Float[Numbers, "*sets nodes parts"]
    weights: Float[Numbers, "*sets nodes"]
    damping: Float[Numbers, "*sets sweeps"]
    is_fine: Float[Numbers, "*sets"]  # 1 to add the second correction, and to take other anchors
    is_quick: bool = eqx.field(static=True)
    name = "corrected expectation propagation"

    @classmethod
    def on(cls, nodes: int, parts: int) -> Self:
        (line, mass), grid = hermegauss(nodes), np.indices([nodes] * parts).reshape(parts, -1).T
        x, weights = line[grid], (mass / mass.sum())[grid].prod(axis=1)
        if nodes == QUICK_NODES:
            return cls(x, weights, np.ones(QUICK_SWEEPS), np.zeros(()), True)
        # The rough rule is filled up, so that both have one program.
        is_fine, idle = nodes == LADDERS[parts][1], LADDERS[parts][1] ** parts - len(x)
        damping = np.full(SWEEPS, DAMPING)
        damping[0] *= is_fine
        x, weights = np.pad(x, [(0, idle), (0, 0)]), np.pad(weights, (0, idle))
        return cls(x, weights, damping, np.array(float(is_fine)), False)

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        sites, centre = Sites.of_laplace(peak, rows, inputs), rows.linear_at(inputs, peak.effects)
        own = jax.tree.map(lambda x: x.astype(sites.slope.dtype), self)

        def sweep(carry: tuple, damping: Array) -> tuple[tuple, None]:
            sites, normal = carry[0], Normal.under(carry[0], peak, rows, inputs)
            log_masses, moments = normal.tilted(sites, centre, rows, own.nodes, own.weights)
            moved = jax.tree.map(lambda x, dx: x + damping * dx, sites, normal.matching(moments))
            return (moved, (normal.log_mass + log_masses.sum(), normal, moments)), None

        if sum(x.size for x in jax.tree.leaves((peak.factor, sites))) > MOST_KEPT:
            sweep = jax.checkpoint(sweep)
        (_, blank), _ = jax.eval_shape(sweep, (sites, None), own.damping[0])
        first = sites, jax.tree.map(jnp.zeros_like, blank)
        (_, (value, normal, moments)), _ = lax.scan(sweep, first, own.damping)

        anchors = int(np.clip(len(rows.count) // 8, LEAST_ANCHORS, MOST_ANCHORS))
        anchors, higher = (QUICK_ANCHORS, moments[2:3]) if self.is_quick else (anchors, moments[2:])
        terms = pairs.corrections(rows, inputs, normal, higher, anchors, own.is_fine)
        return (value + terms[0] + own.is_fine * terms[1:].sum())[None]
