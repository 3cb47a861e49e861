"""What expectation propagation misses: the skewness and kurtosis that correlated rows share.

For the order l, it is Σ c_m c_n R_mn^l / (2 l!) over all pairs of different rows, where c is a row's
standardized cumulant and R their correlation (Opper, Paquet and Winther 2013). Counts all lean the same
way, so the terms add up: on 600 sparse rows, leaving them out moves estimates by 0.1 to 0.7 standard
errors, and the orders 3 and 4 leave 0.01.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxmix.effects.terms.base import to_levels, with_effects
from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.sites import Normal
from jaxmix.numerics import small

NUMBERS = 2**18  # held at once for a block of anchors, so that they stay in the cache


def corrections(
    rows: Rows,
    inputs: Inputs,
    normal: Normal,
    cumulants: list[Float[Array, "*parts rows"]],
    anchors: int,
    phase: Array,
) -> Float[Array, " orders"]:
    """Every row is paired with a sample of so many anchors, which a `phase` of 0 or 1 chooses."""
    parts, size, whitening = rows.parts_with_effects, len(rows.count), small.inverse(normal.root)
    anchors = min(anchors, size)
    block = min(2 ** max(int(math.log2(NUMBERS / size / len(parts) ** 4)), 2), anchors)

    @jax.checkpoint
    def of_block(chosen: tuple[Array, Array]) -> Array:
        at, weight = chosen
        is_anchor = jnp.arange(size)[:, None] == at
        # Each anchor's white coordinates, as columns for the solver.
        columns = whitening[..., at, None] * jnp.eye(block, dtype=whitening.dtype)
        columns = columns.transpose(1, 2, 0, 3).reshape(len(parts), block, -1)
        terms = [term.map_rows(lambda x: x[..., at]) for term in rows.terms]
        loadings = jax.tree.map(lambda x: x[..., at], inputs.loadings)
        right = to_levels(terms, loadings, dict(zip(parts, columns, strict=True)))
        shifts = with_effects(
            {}, rows.terms, inputs.loadings, rows.solver.solve(normal.factor, right)
        )
        covariance = jnp.stack([shifts[p].reshape(size, -1, block).swapaxes(0, 1) for p in parts])
        correlation = (whitening[:, :, None, :, None] * covariance).sum(axis=1) * ~is_anchor
        return jnp.stack([_shared(own, correlation, own[..., at] * weight) for own in cumulants])

    chosen = _sample(rows, block * math.ceil(anchors / block), phase, whitening.dtype)
    return lax.map(of_block, jax.tree.map(lambda x: x.reshape(-1, block), chosen)).sum(axis=0)


def _shared(
    of_rows: Array, correlation: Float[Array, "parts parts rows anchors"], of_anchors: Array
) -> Array:
    """Each index of the rows' tensor is carried to the anchors' coordinates in turn."""
    order = of_rows.ndim - 1
    carried: Any = of_rows[..., None]
    for _ in range(order):
        carried = sum(x[..., None, :, :] * r for x, r in zip(carried, correlation, strict=True))
    return (carried.sum(axis=-2) * of_anchors).sum() / (2 * math.factorial(order))


def _sample(rows: Rows, size: int, phase: Array, dtype: Any) -> tuple[Array, Array]:
    """Places and weights. Even steps through the rows in order of their counts make it stratified."""
    is_real = rows.weight > 0
    order = jnp.lexsort([*(term.codes for term in rows.terms), rows.count, ~is_real])
    stride = jnp.maximum(is_real.sum() / size, 1)
    ranks = ((jnp.arange(size) + 0.25 + phase / 2) * stride).astype(int)
    return order[jnp.minimum(ranks, len(order) - 1)], (stride * (ranks < is_real.sum())).astype(
        dtype
    )
