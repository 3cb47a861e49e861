"""A chain of groupings, each nested in the next, in time that is linear in the rows.

A level meets only its own ancestors: their effects and its own are its line. So effects are eliminated
one at a time, in all levels at once, and what is left is summed into the level above.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum
from jaxtyping import Float, Int

from jaxmix.effects.solvers.base import Columns, Solver
from jaxmix.effects.terms.base import Information, Loadings
from jaxmix.numerics.arrays import Numbers


class Pivot(NamedTuple):
    """One effect's column of L, in every level."""

    scale: Float[Array, " levels"]  # the reciprocal of its diagonal entry
    later: Float[Array, "levels later"]  # the entries for the rest of its line


type Factor = list[list[Pivot]]  # for each grouping of the chain, for each effect


class Nested(Solver):
    chain: tuple[int, ...] = eqx.field(static=True)  # the places of its terms, from the innermost
    parents: tuple[Int[Numbers, " levels"], ...]  # each level's level in the next grouping

    @property
    def line(self) -> int:
        return sum(self.shapes[i][1] for i in self.chain)

    def up(self, depth: int, values: Array) -> Array:
        """Sums over the children of each level at this depth."""
        return segment_sum(values, self.parents[depth - 1], self.shapes[self.chain[depth]][0])

    def assemble(self, terms: Sequence[Any], loadings: Loadings, information: Information) -> Any:
        """AᵀWA within the line of each innermost level."""
        if not self.chain:
            return None
        line = [(terms[i].part, a) for i in self.chain for a in loadings[i]]
        weighted = {p: jnp.stack([information[p][q] * a for q, a in line], axis=1) for p, _ in line}
        products = jnp.stack([a[:, None] * weighted[p] for p, a in line], axis=1)
        return segment_sum(products, terms[self.chain[0]].codes, terms[self.chain[0]].levels)

    def factorize(self, curvature: Float[Array, "levels line line"]) -> Factor:
        factor: Factor = []
        for depth, i in enumerate(self.chain):
            curvature = self.up(depth, curvature) if depth else curvature
            factor.append([])
            for _ in range(self.shapes[i][1]):
                scale = lax.rsqrt(1 + curvature[:, 0, 0])
                later = curvature[:, 0, 1:] * scale[:, None]
                curvature = curvature[:, 1:, 1:] - later[:, :, None] * later[:, None]
                factor[-1].append(Pivot(scale, later))
        return factor

    def log_determinant(self, factor: Factor) -> Any:
        return -2 * sum(jnp.log(pivot.scale).sum() for pivots in factor for pivot in pivots)

    def inverse(self, factor: Factor, right: Columns) -> Columns:
        return self.backward(factor, self.forward(factor, right))

    def forward(self, factor: Factor, right: Columns) -> Columns:
        """L⁻¹ @ right, for the terms of the chain."""
        white: Columns = {}
        for depth, (i, pivots) in enumerate(zip(self.chain, factor, strict=True)):
            if depth == 0:
                taken = jnp.zeros_like(
                    right[i], shape=(len(right[i]), self.line, right[i].shape[2])
                )
            else:
                taken = self.up(depth, taken)
            own = []
            for effect, (scale, later) in enumerate(pivots):
                own.append((right[i][:, effect] - taken[:, 0]) * scale[:, None])
                taken = taken[:, 1:] + later[:, :, None] * own[-1][:, None]
            white[i] = jnp.stack(own, axis=1)
        return white

    def backward(self, factor: Factor, white: Columns) -> Columns:
        solved: Columns = {}
        known: Any = None  # the rest of each level's line
        for depth, i in reversed(list(enumerate(self.chain))):
            known = known[self.parents[depth]] if solved else white[i][:, :0]
            for effect, (scale, later) in reversed(list(enumerate(factor[depth]))):
                rest = white[i][:, effect] - (later[:, :, None] * known).sum(axis=1)
                known = jnp.hstack([(rest * scale[:, None])[:, None], known])
            solved[i] = known[:, : self.shapes[i][1]]
        return solved

    def units(self, dtype: Any) -> Columns:
        """A column for each place in the line."""
        rows = iter(jnp.eye(self.line, dtype=dtype))
        own = {i: jnp.stack([next(rows) for _ in range(self.shapes[i][1])]) for i in self.chain}
        return {i: jnp.broadcast_to(x, (self.shapes[i][0], *x.shape)) for i, x in own.items()}
