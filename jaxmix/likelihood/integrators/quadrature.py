"""Adaptive Gauss-Hermite quadrature along a chain of nested groupings (Pinheiro and Chao 2006).

Given its ancestors' effects, a level is independent of the others. So the integral is a sum within
sums, and each row is evaluated once for each node of its own line.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum
from jaxtyping import Float, Int

from jaxmix.effects.solvers.nested import Nested
from jaxmix.effects.terms.base import Effects, with_effects
from jaxmix.likelihood.conditional import Inputs, Rows, capped
from jaxmix.likelihood.integrators import hermite
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.mode import Peak
from jaxmix.numerics.arrays import Numbers


class Affine(NamedTuple):
    """A value for each row or level, which is `centre + reach @ x` at the node x."""

    centre: Float[Array, "items ..."]
    reach: Float[Numbers, "items ... line"]  # None if it does not move

    def at(self, x: Array) -> Array:
        return self.centre if self.reach is None else self.centre + (self.reach * x).sum(axis=-1)

    def slopes(self, slope: Array, x: Array) -> "Affine":
        """A function's slopes in the two fields, from that in the value."""
        return Affine(slope, None if self.reach is None else slope[..., None] * x)


class Frame(NamedTuple):
    """The coordinates in which the effects, given the counts, are nearly N(0, I)."""

    linear: dict[str, Affine]
    effects: tuple[Affine, ...]  # from the innermost grouping out

    @classmethod
    def about(cls, mode: Effects, factor: Any, rows: Rows, inputs: Inputs) -> Self:
        roots = rows.solver.roots(factor)
        reach = with_effects({}, rows.terms, inputs.loadings, roots)
        linear = rows.linear_at(inputs, mode)
        return cls(
            {part: Affine(x, reach.get(part)) for part, x in linear.items()},
            tuple(Affine(mode[i], roots[i]) for i in chain_of(rows).chain),
        )

    def linear_at(self, x: Array) -> dict[str, Array]:
        return {
            part: own.centre if own.reach is None else capped(own.at(x))
            for part, own in self.linear.items()
        }


class Quadrature(Integrator):
    """A piece for each level of the outermost grouping. With one node it is Laplace's method."""

    nodes: Int[Numbers, "*sets"]  # along each axis
    name = "adaptive quadrature"

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        log_volume: Any = 0
        for depth, pivots in enumerate(peak.factor):
            below = chain_of(rows).up(depth, log_volume) if depth else 0
            log_volume = below + sum(jnp.log(pivot.scale) for pivot in pivots)
        frame = Frame.about(peak.effects, peak.factor, rows, inputs)
        return _log_sums(frame, rows, self.nodes) + log_volume


def ladder(solver: Any) -> tuple[int, ...]:
    """The numbers of nodes to try. There are none for a structure that quadrature cannot take."""
    return hermite.LADDERS.get(solver.line, ()) if isinstance(solver, Nested) else ()


def chain_of(rows: Rows) -> Nested:
    assert isinstance(rows.solver, Nested)
    return rows.solver


@jax.custom_jvp
def _log_sums(frame: Frame, rows: Rows, nodes: Array) -> Array:
    return _sum_over_nodes(frame, rows, nodes)[0]


@_log_sums.defjvp
def _log_sums_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The slope is the posterior mean of the slopes, which the same pass over the nodes collects."""
    rows, (value, slopes) = primals[1], _sum_over_nodes(*primals)
    linear, effects = jax.tree.map(
        lambda slope, change: (slope * change).reshape(len(slope), -1).sum(axis=1),
        slopes,
        [tangents[0].linear, list(tangents[0].effects)],
    )
    tangent: Any = sum(jax.tree.leaves(linear))
    for depth, own in enumerate(effects):
        tangent = segment_sum(tangent, _links(rows)[depth], len(own.centre)) + sum(own)
    return value, tangent


def _links(rows: Rows) -> list[Array]:
    """From the rows to the innermost levels, and from each grouping's levels to the next one's."""
    return [rows.terms[chain_of(rows).chain[0]].codes, *chain_of(rows).parents]


def _sum_over_nodes(frame: Frame, rows: Rows, nodes: Array) -> tuple[Array, list]:
    """Each outermost level's log sum, and the posterior means of the slopes in the frame."""
    links, dtype, size = _links(rows), frame.effects[0].centre.dtype, hermite.size(nodes)

    def of_rows(x: Array) -> tuple[Array, list]:
        ((log_probs, slopes),) = rows.slopes(frame.linear_at(x), 0)
        return log_probs, [{p: own.slopes(slopes[p], x) for p, own in frame.linear.items()}, []]

    def of_levels(depth: int, first_axis: int, below: Callable[[Array], tuple]) -> Callable:
        own = frame.effects[depth]
        levels, axes = own.centre.shape

        @jax.jit  # so that finding its shapes and calling it trace it only once
        def at_node(k: Array, x: Array) -> tuple[Array, list]:
            place, log_weight = hermite.node(nodes, axes, k, dtype)
            x = x.at[first_axis : first_axis + axes].set(place)
            (log_terms, (linear, lower)), effects = below(x), own.at(x)
            log_term = segment_sum(log_terms, links[depth], levels) - (effects**2).sum(axis=1) / 2
            return log_term + log_weight, [linear, [*lower, own.slopes(-effects, x)]]

        def add(k: Array, sums: tuple, x: Array) -> tuple[Array, list]:
            log_term, (linear, effects) = at_node(k, x)
            log_sum = jnp.logaddexp(sums[0], log_term)
            shares = [jnp.exp(log_term - log_sum)]
            for link in links[depth::-1]:
                shares.insert(0, shares[0][link])
            means = map(_toward, shares, [sums[1][0], *sums[1][1]], [linear, *effects])
            return log_sum, [next(means), list(means)]

        def total(x: Array) -> tuple[Array, list]:
            first = jnp.zeros((), size.dtype)
            log_sum, means = jax.tree.map(jnp.zeros_like, jax.eval_shape(at_node, first, x))
            empty = log_sum + jnp.finfo(dtype).min, means
            return lax.fori_loop(first, size**axes, lambda k, sums: add(k, sums, x), empty)

        return total

    function, first_axis = of_rows, 0
    for depth, own in enumerate(frame.effects):
        function, first_axis = (
            of_levels(depth, first_axis, function),
            first_axis + own.centre.shape[1],
        )
    return function(jnp.zeros(first_axis, dtype))


def _toward[Tree](share: Array, mean: Tree, new: Tree) -> Tree:
    """A running mean, once a value with this share of the weight has joined it."""
    return jax.tree.map(lambda a, b: ((1 - share) * a.T + share * b.T).T, mean, new)
