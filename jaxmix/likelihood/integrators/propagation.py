"""Expectation propagation (Minka 2001), for any structure, with its leading corrections.

Each row's likelihood gets a normal stand-in, its site, such that the row's predictors have the same
mean and variance under either. That needs an integral over one row's predictors, however many effects
there are. Importance sampling over all the effects does not serve: with 2 to 5 rows a level, the
variance of its log weights grows by about 0.03 for each level.

The sweeps start from Laplace's method and their number is fixed, so the result is smooth in the
parameters, and its gradient exact.
"""

import functools
import itertools
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from numpy.polynomial.hermite_e import hermegauss

from jaxmix.effects.terms.base import to_levels, with_effects
from jaxmix.likelihood.conditional import Inputs, Rows, capped
from jaxmix.likelihood.integrators import pairs
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.mode import Peak, dot, prior_pull
from jaxmix.numerics import small
from jaxmix.numerics.arrays import Numbers

# A rough rule and a fine one, as nodes along each axis, by the number of parts that have effects. At
# group SDs up to 1.5 the fine one's error is below that of the corrections.
LADDERS = {1: (12, 20), 2: (7, 10), 3: (5, 6)}
# The share of each update that is taken. A whole one can oscillate in a large group of zeros.
DAMPING, SWEEPS = 0.8, 6
# A quick look tells whether Laplace's error matters, at a tenth of the cost.
QUICK_NODES, QUICK_SWEEPS, QUICK_ANCHORS = 4, 2, 32
# `pairs` takes an eighth of the rows as anchors, within these bounds. Its noise is then about 5 %, of a
# correction that grows with the root of the rows.
LEAST_ANCHORS, MOST_ANCHORS = 256, 1024
MOST_KEPT = 2**22  # with more numbers in a sweep, the gradient repeats it, and holds only one


class Sites(NamedTuple):
    """exp(slope δ - δ information δ / 2), where δ is a row's predictors less those at the mode."""

    slope: Float[Array, "parts rows"]
    information: Float[Array, "parts parts rows"]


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
        x, weights = hermegauss(nodes)
        grid = np.indices([nodes] * parts).reshape(parts, -1).T
        x, weights = x[grid], (weights / weights.sum())[grid].prod(axis=1)
        if nodes == QUICK_NODES:
            return cls(x, weights, np.ones(QUICK_SWEEPS), np.zeros(()), True)
        # The rough rule is filled up, so that both have one program.
        is_fine, idle = nodes == LADDERS[parts][1], LADDERS[parts][1] ** parts - len(x)
        damping = np.full(SWEEPS, DAMPING)
        damping[0] *= is_fine
        x, weights = np.pad(x, [(0, idle), (0, 0)]), np.pad(weights, (0, idle))
        return cls(x, weights, damping, np.array(float(is_fine)), False)

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        parts, centre = rows.parts_with_effects, rows.linear_at(inputs, peak.effects)
        slopes = rows.derivatives(centre, 1)[1]
        sites = Sites(
            jnp.stack([slopes[p] for p in parts]),
            jnp.array([[peak.information[p][q] for q in parts] for p in parts]),
        )

        def sweep(carry: tuple, damping: Array) -> tuple[tuple, None]:
            sites, _ = carry
            normal = _Normal.of(sites, peak, rows, inputs)
            log_ratios, moments = self._tilted(normal, sites, centre, peak, rows)
            moved = jax.tree.map(
                lambda x, change: x + damping * change, sites, normal.matching(moments)
            )
            return (moved, (normal.log_mass + log_ratios.sum(), normal, moments)), None

        if sum(x.size for x in jax.tree.leaves((peak.factor, sites))) > MOST_KEPT:
            sweep = jax.checkpoint(sweep)
        blank = jax.eval_shape(sweep, (sites, None), self.damping[0])[0][1]
        carry = sites, jax.tree.map(jnp.zeros_like, blank)
        value, normal, moments = lax.scan(sweep, carry, self.damping.astype(sites.slope.dtype))[0][
            1
        ]
        anchors, higher = (
            int(np.clip(len(rows.count) // 8, LEAST_ANCHORS, MOST_ANCHORS)),
            moments[2:],
        )
        if self.is_quick:
            anchors, higher = QUICK_ANCHORS, higher[:1]
        whitening = small.inverse(normal.root)
        terms = pairs.corrections(
            rows, inputs, normal.factor, whitening, higher, anchors, self.is_fine
        )
        return (value + terms[0] + self.is_fine * terms[1:].sum())[None]

    def _tilted(
        self, normal: "_Normal", sites: Sites, centre: dict, peak: Peak, rows: Rows
    ) -> tuple[Array, list[Array]]:
        """Each row's log mean of its likelihood over its site; and the means of Hermite's tensors of
        orders 1 to 4, in its own white coordinates, when the likelihood takes the site's place."""
        parts, dtype = rows.parts_with_effects, sites.slope.dtype

        @jax.jit
        def log_ratio(x: Array) -> Array:
            shift = normal.mean + (normal.root * x[:, None]).sum(axis=1)
            moved = {p: capped(centre[p] + own) for p, own in zip(parts, shift, strict=True)}
            pull = sites.slope - (sites.information * shift).sum(axis=1) / 2
            return rows.derivatives(centre | moved, 0)[0] - (pull * shift).sum(axis=0)

        @jax.checkpoint
        def add(sums: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
            x, weights = node
            return sums + weights[:, None] * jnp.exp(log_ratio(x) - peak.log_probs - lift), None

        # The site's own gain from the mode to the mean keeps the ratios near 1.
        lift = lax.stop_gradient(log_ratio(jnp.zeros(len(parts), dtype)) - peak.log_probs)
        nodes, tensors = self.nodes.astype(dtype), _hermite_tensors(self.nodes.astype(dtype))
        weights = jnp.hstack([x.reshape(len(x), -1) for x in tensors]) * self.weights[
            :, None
        ].astype(dtype)
        sums = lax.scan(add, jnp.zeros((weights.shape[1], len(lift)), dtype), (nodes, weights))[0]
        ends = np.cumsum([len(parts) ** order for order in range(4)])
        means = jnp.split(sums / sums[0], ends)[1:]
        shaped = [x.reshape(*[len(parts)] * order, -1) for order, x in enumerate(means, 1)]
        return peak.log_probs + lift + jnp.log(sums[0]), shaped


class _Normal(NamedTuple):
    """The effects' law under the sites."""

    log_mass: Array
    factor: Any
    mean: Float[Array, "parts rows"]  # of δ
    root: Float[Array, "parts parts rows"]  # of its covariance

    @classmethod
    def of(cls, sites: Sites, peak: Peak, rows: Rows, inputs: Inputs) -> Self:
        parts, terms, loadings = rows.parts_with_effects, rows.terms, inputs.loadings

        def log_determinant(information: Array) -> tuple[Array, Any]:
            by_part = {
                p: dict(zip(parts, x, strict=True)) for p, x in zip(parts, information, strict=True)
            }
            factor = rows.factorize(loadings, by_part)
            return rows.solver.log_determinant(factor), factor

        # Its slope in a row's information is the covariance of that row's predictors.
        (log_det, factor), slope = jax.value_and_grad(log_determinant, has_aux=True)(
            sites.information
        )
        floor = (
            jnp.finfo(slope.dtype).eps ** 0.5 * jnp.eye(len(parts), dtype=slope.dtype)[..., None]
        )
        root = small.cholesky((slope + slope.swapaxes(0, 1)) / 2 + floor)  # an SD may be 0

        pull = prior_pull(terms, peak.effects)
        by_rows = to_levels(terms, loadings, dict(zip(parts, sites.slope, strict=True)))
        score = jax.tree.map(jnp.subtract, by_rows, pull)
        step = rows.solver.solve(factor, score)
        mean = with_effects({}, terms, loadings, step)
        log_mass = (dot(score, step) - dot(pull, peak.effects) - log_det) / 2
        return cls(log_mass, factor, jnp.stack([mean[p] for p in parts]), root)

    def matching(self, moments: list[Array]) -> Sites:
        """The change in each site that would give its row these first two moments."""
        shift, unit = moments[0], jnp.eye(len(self.mean), dtype=self.mean.dtype)[..., None]
        precision = small.inverse(unit + moments[1] - shift[:, None] * shift)
        whitening = small.inverse(self.root)
        back = functools.partial(small.product, whitening.swapaxes(0, 1))
        information = back(small.product(precision - unit, whitening))
        slope = small.product(information, self.mean[:, None]) + back(
            small.product(precision, shift[:, None])
        )
        return Sites(slope[:, 0], information)


def _hermite_tensors(nodes: Float[Array, "nodes parts"]) -> list[Array]:
    """Of orders 0 to 4. An entry is the product, over the axes, of He_n for an axis named n times."""
    x, axes = nodes.T, range(nodes.shape[1])
    he = [x**0, x, x**2 - 1, x**3 - 3 * x, x**4 - 6 * x**2 + 3]
    return [
        jnp.stack(
            [
                functools.reduce(jnp.multiply, (he[index.count(axis)][axis] for axis in axes))
                for index in itertools.product(axes, repeat=order)
            ],
            axis=1,
        )
        for order in range(5)
    ]
