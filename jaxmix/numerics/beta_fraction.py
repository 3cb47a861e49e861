"""The negative binomial's tails, from the continued fraction for the incomplete beta function."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jaxmix.numerics.iterate import iterate

TERMS_PER_STEP = 8
MAX_TERMS = 256  # enough for counts of about 1e4; beyond that, quadrature is faster


def tail_ratio(count: Array, mean: Array, dispersion: Array) -> tuple[Array, Bool[Array, "*batch"]]:
    """(count + 1) P(count + 1) over one tail, or NaN if that takes too long; and if it is the lower.

    The tails are I_x(a, b), with the gamma's shape as `a` for the lower and as `b` for the upper.
    The fraction is that of DiDonato and Morris (1992), in terms that stay finite at dispersion 0.
    """
    success, after = 1 / (1 + mean * dispersion), count + 1
    failure = mean * dispersion * success
    lead = (
        mean - after
    ) * success  # a(1 - x) - bx for the lower tail, and minus that for the upper
    is_lower = lead + failure - success > 0
    x = jnp.where(is_lower, success, failure)
    inverse_a = jnp.where(is_lower, dispersion, 1 / after)
    bx = jnp.where(is_lower, after, mean) * success
    lead = 1 + jnp.where(is_lower, lead, -lead)
    first = lead / (1 + inverse_a)
    start = first, first, jnp.zeros_like(first), jnp.zeros_like(first)
    ratio, _, _, _ = iterate(_step, start, (x, inverse_a, bx, lead), first > 0)
    return jnp.where(ratio > 0, ratio, jnp.nan), is_lower


def _step(_: Array, state: tuple, constants: tuple) -> tuple[tuple, Array]:
    """A few terms, by Lentz's method."""
    x, inverse_a, bx, lead = constants
    value, c, d, done = state

    def add_term(i: Array, carry: tuple) -> tuple:
        value, c, d = carry
        n = done + 1 + i.astype(x.dtype)
        share, grown = 1 / (1 + (2 * n - 1) * inverse_a), 1 + (n - 1) * inverse_a
        common = n * (bx - n * x) * share
        numerator = common * grown * (x * grown + bx * inverse_a) * share
        rising = (1 + n * inverse_a) / (1 + (2 * n + 1) * inverse_a)
        denominator = n + common * inverse_a + rising * (lead + n * (2 - x))
        c, d = denominator + numerator / c, 1 / (denominator + numerator * d)
        return value * c * d, c, d

    value, c, d = lax.fori_loop(0, TERMS_PER_STEP, add_term, (value, c, d))
    done += TERMS_PER_STEP
    # The terms shrink so fast that one this small leaves the rest near the rounding error.
    moving = abs(c * d - 1) > 16 * jnp.finfo(x.dtype).eps
    exhausted = moving & (done >= MAX_TERMS)
    return (jnp.where(exhausted, jnp.nan, value), c, d, done), moving & ~exhausted
