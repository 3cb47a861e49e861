"""Sums over a grid of nodes, along a chain of nested groupings (Pinheiro and Chao 2006).

Given its ancestors' effects, a level is independent of the others. So the integral is a sum within
sums, and each row is evaluated once for each node of its own line.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, with_effects
from jaxmix.likelihood.conditional import Inputs, Rows, capped
from jaxmix.numerics.arrays import Numbers

# At a node, or summed over some axes: a log value for each row or level, and its slopes in the frame.
type Integrand = Callable[[Array], tuple[Array, list]]


class Rule(Protocol):
    """The nodes along one axis. They are counted from 0, and end at a count of DONE."""

    def node(self, count: Array, dtype: Any) -> tuple[Array, Array]:
        """x and its log weight, such that Σ weight * f(x) is ∫ f(x) dx / √(2π)."""

    def after(self, count: Array, shares: Float[Array, " levels"]) -> Array:
        """The next count, given this node's share of each level's sum so far."""


DONE = 2**30  # no rule has so many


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
    """The coordinates of the nodes."""

    linear: dict[str, Affine]
    effects: list[Affine]  # from the innermost grouping out

    @classmethod
    def about(cls, centre: Effects, roots: Effects, rows: Rows, inputs: Inputs) -> Self:
        reach = with_effects({}, rows.terms, inputs.loadings, roots)
        linear = rows.linear_at(inputs, centre)
        return cls(
            {part: Affine(x, reach.get(part)) for part, x in linear.items()},
            [Affine(centre[i], roots[i]) for i in rows.solver.chain],
        )

    def linear_at(self, x: Array) -> dict[str, Array]:
        pairs = self.linear.items()
        return {part: own.centre if own.reach is None else capped(own.at(x)) for part, own in pairs}

    def log_volumes(self, rows: Rows) -> Float[Array, " levels"]:
        """Of a unit of x, in all the effects under each outermost level. The reach is triangular."""
        total, axis = jnp.zeros(len(rows.count), self.effects[0].centre.dtype), 0
        for depth, (own, link) in enumerate(zip(self.effects, links(rows), strict=True)):
            below = segment_sum(total, link, len(own.centre)) if depth else 0
            total = below + jnp.log(own.reach.diagonal(axis, 1, 2)).sum(axis=1)
            axis += own.centre.shape[1]
        return total


def links(rows: Rows) -> list[Array]:
    """From the rows to the innermost levels, and from each grouping's levels to the next one's."""
    return [rows.terms[rows.solver.chain[0]].codes, *rows.solver.parents]


@jax.custom_jvp
def log_sums(frame: Frame, rows: Rows, rule: Rule) -> Float[Array, " levels"]:
    """Of the joint density over the nodes, for each outermost level."""
    return _sum_over_nodes(frame, rows, rule)[0]


@log_sums.defjvp
def _log_sums_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The slope is the posterior mean of the slopes, which the same pass over the nodes collects."""
    value, slopes = _sum_over_nodes(*primals)
    linear, *effects = jax.tree.map(
        lambda slope, change: (slope * change).reshape(len(slope), -1).sum(axis=1),
        slopes,
        [tangents[0].linear, *tangents[0].effects],
    )
    tangent: Any = sum(jax.tree.leaves(linear))
    for own, link in zip(effects, links(primals[1]), strict=True):
        tangent = segment_sum(tangent, link, len(own.centre)) + sum(own)
    return value, tangent


def _sum_over_nodes(frame: Frame, rows: Rows, rule: Rule) -> tuple[Array, list]:
    def of_rows(x: Array) -> tuple[Array, list]:
        ((log_probs, slopes),) = rows.slopes(frame.linear_at(x), 0)
        return log_probs, [
            {part: own.slopes(slopes[part], x) for part, own in frame.linear.items()}
        ]

    integrand: Integrand = of_rows
    axes = 0
    for depth, own in enumerate(frame.effects):
        integrand = functools.partial(_of_levels, integrand, own, links(rows)[depth])
        for axis in range(axes, axes := axes + own.centre.shape[1]):
            integrand = functools.partial(_along, integrand, axis, rule, links(rows)[: depth + 1])
    return integrand(jnp.zeros(axes, frame.effects[0].centre.dtype))


def _of_levels(below: Integrand, own: Affine, link: Array, x: Array) -> tuple[Array, list]:
    """The product over each level's children, times the density of its own effects."""
    (log_values, slopes), effects = below(x), own.at(x)
    log_value = segment_sum(log_values, link, len(effects)) - (effects**2).sum(axis=1) / 2
    return log_value, [*slopes, own.slopes(-effects, x)]


def _along(
    integrand: Integrand, axis: int, rule: Rule, down: list[Array], x: Array
) -> tuple[Array, list]:
    """The sum along one axis. Its slopes are running means, which cannot overflow."""
    integrand = jax.jit(integrand)  # so that finding its shapes and calling it trace it only once

    def add(state: tuple) -> tuple:
        count, log_sum, means = state
        place, log_weight = rule.node(count, x.dtype)
        log_term, slopes = integrand(x.at[axis].set(place))
        log_sum = jnp.logaddexp(log_sum, log_term + log_weight)
        shares = [jnp.exp(log_term + log_weight - log_sum)]
        for link in reversed(down):
            shares.insert(0, shares[0][link])
        return rule.after(count, shares[-1]), log_sum, list(map(_toward, shares, means, slopes))

    log_sum, means = jax.tree.map(jnp.zeros_like, jax.eval_shape(integrand, x))
    empty = jnp.int32(0), log_sum + jnp.finfo(x.dtype).min, means
    return lax.while_loop(lambda state: state[0] != DONE, add, empty)[1:]


def _toward[Tree](share: Array, mean: Tree, new: Tree) -> Tree:
    return jax.tree.map(lambda a, b: ((1 - share) * a.T + share * b.T).T, mean, new)
