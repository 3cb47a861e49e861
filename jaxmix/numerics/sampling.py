"""A Poisson sampler that is exact at every rate.

`jax.random.poisson` tests its proposals in float32, so its variance is 3 % too high at a rate of 1e6.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int, PRNGKeyArray

from jaxmix.numerics.poisson import half_deviance, log_peak

SMALL_RATE = 10  # the rejection sampler's bounds hold from here up
INVERSION_TERMS = 48  # below that rate, the mass from this count up is under 1e-17


@jax.jit
def sample_poisson(key: PRNGKeyArray, rate: Array) -> Int[Array, "*batch"]:
    """One draw for each rate. Draws stop at the largest integer, and a NaN rate gives -1."""
    integer = jnp.result_type(int)
    largest = jnp.iinfo(integer).max
    small_key, large_key = jax.random.split(key)
    small = rate < SMALL_RATE
    bounded = jnp.where(rate >= SMALL_RATE, jnp.minimum(rate, 2.0 * largest), SMALL_RATE)
    # A float32 cannot hold every count past 2²⁴, but it can hold the count's distance from the rate.
    base = jnp.minimum(jnp.floor(bounded), (largest + 1) / 2)
    distance = _distance_by_rejection(large_key, bounded).astype(integer)
    rest = jnp.floor(bounded) - base
    base, rest = base.astype(integer), jnp.minimum(rest, 0.75 * largest).astype(integer)
    large = base + jnp.minimum(rest + distance, largest - base)
    draws = jnp.where(small, _by_inversion(small_key, rate).astype(integer), large)
    return jnp.where(jnp.isnan(rate), -1, draws)


def _by_inversion(key: PRNGKeyArray, rate: Array) -> Array:
    """Count the upper tails that exceed a uniform draw, summing each from its small end."""
    level = (1 - jax.random.uniform(key, rate.shape, rate.dtype)) * jnp.exp(rate)
    terms = [rate]
    for count in range(2, INVERSION_TERMS):
        terms.append(terms[-1] * rate * (1 / count))
    draw = tail = jnp.zeros_like(rate)
    for term in reversed(terms):
        tail += term
        draw += tail >= level
    return draw


def _distance_by_rejection(key: PRNGKeyArray, rate: Array) -> Array:
    """A draw less floor(rate), by transformed rejection (Hörmann 1993, algorithm PTRS)."""
    whole = jnp.floor(rate)
    fraction = rate - whole
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    a = -0.059 + 0.02483 * b
    envelope = 1.1239 + 1.1328 / (b - 3.4)

    def propose(state: tuple[PRNGKeyArray, Array]) -> tuple[PRNGKeyArray, Array]:
        key, accepted = state
        key, subkey = jax.random.split(key)
        u, v = jax.random.uniform(subkey, (2, *rate.shape), rate.dtype)
        margin = 0.5 - abs(u - 0.5)
        distance = jnp.floor((2 * a / margin + b) * (u - 0.5) + fraction + 0.43)
        count = whole + distance
        log_mass = log_peak(count) - half_deviance(count, fraction - distance, rate)
        accept = (count >= 0) & (jnp.log((1 - v) * envelope / (a / margin**2 + b)) <= log_mass)
        return key, jnp.where(jnp.isnan(accepted) & accept, distance, accepted)

    start = key, jnp.full_like(rate, jnp.nan)
    return lax.while_loop(lambda state: jnp.isnan(state[1]).any(), propose, start)[1]
