"""The negative binomial's tails, from the continued fraction for the incomplete beta function."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jaxmix.numerics.autodiff import stored
from jaxmix.numerics.iterate import iterate

BLOCK = 12  # terms that are unrolled into one loop over the elements
FIRST_BLOCKS = 2  # these serve most counts up to 30
GROWTH = 3  # each further attempt takes this many times as many
MAX_BLOCKS = 18  # enough for counts of about 1e4; beyond that, quadrature is faster


class _Beta(NamedTuple):
    """I_x(a, b), in terms that stay finite as `a` or `b` goes to infinity."""

    x: Array
    inverse_a: Array
    bx: Array
    lead: Array  # 1 + a(1 - x) - bx


def tail_ratio(count: Array, mean: Array, dispersion: Array) -> tuple[Array, Bool[Array, "*batch"]]:
    """(count + 1) P(count + 1) over one tail, or NaN if that takes too long; and if it is the lower.

    The tails are I_x(a, b), with the gamma's shape as `a` for the lower and as `b` for the upper.
    """
    success, after = 1 / (1 + mean * dispersion), count + 1
    failure, excess = mean * dispersion * success, (mean - after) * success
    is_lower = excess + failure - success > 0
    lower = _Beta(success, dispersion, after * success, 1 + excess)
    upper = _Beta(failure, 1 / after, mean * success, 1 - excess)
    beta = _Beta(*(stored(jnp.where(is_lower, *pair)) for pair in zip(lower, upper, strict=True)))

    def deepen(_: Array, state: tuple[Array, Array], beta: _Beta) -> tuple[tuple, Array]:
        blocks = GROWTH * state[1]
        ratio = _evaluate(beta, jnp.minimum(blocks.max(), MAX_BLOCKS))
        return (ratio, blocks), jnp.isnan(ratio) & (blocks < MAX_BLOCKS)

    ratio = _evaluate(beta, FIRST_BLOCKS)
    start = ratio, jnp.full_like(ratio, FIRST_BLOCKS, int)
    return iterate(deepen, start, beta, jnp.isnan(ratio))[0], is_lower


def _evaluate(beta: _Beta, blocks: int | Array) -> Array:
    """From the far end, twice: the fraction has converged if what lies beyond makes no difference."""

    def add_block(i: Array, tails: tuple[Array, Array]) -> tuple[Array, ...]:
        last = ((blocks - i) * BLOCK).astype(beta.x.dtype)
        for back in range(BLOCK):
            numerator, denominator = _term(beta, last - back)
            tails = denominator + numerator / tails[0], denominator + numerator / tails[1]
        return tails

    end = _term(beta, jnp.asarray(blocks * BLOCK + 1, beta.x.dtype))[1]
    deep, shallow = lax.fori_loop(0, blocks, add_block, (end, jnp.full_like(end, jnp.inf)))
    converged = abs(deep - shallow) < 16 * jnp.finfo(deep.dtype).eps * deep
    return jnp.where(converged, deep / (1 + beta.inverse_a), jnp.nan)


def _term(beta: _Beta, n: Array) -> tuple[Array, Array]:
    """Numerator n and denominator n - 1 of DiDonato and Morris (1992), cleared of fractions."""
    x, inverse_a, bx, lead = beta
    m = n - 1
    before, middle, after = (
        1 + k * inverse_a for k in (jnp.maximum(2 * m - 1, 0), 2 * m + 1, 2 * n + 1)
    )
    grown = 1 + m * inverse_a
    numerator = before * after * n * (bx - n * x) * grown * (x * grown + bx * inverse_a)
    denominator = m * (before + (bx - m * x) * inverse_a) * middle + before * grown * (
        lead + m * (2 - x)
    )
    return numerator, denominator
