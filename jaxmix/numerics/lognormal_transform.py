"""The Laplace transform of a lognormal variable, on the right half of the complex plane."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from jaxmix.numerics.chunks import map_in_chunks
from jaxmix.numerics.logspace import log_smallest
from jaxmix.numerics.special import exp_remainder, lambert_w_guess

MAX_ORDER = 12  # the nodes reach far enough for this many derivatives at 0
NODES = 192  # an error of 1e-13 at every scale
NORMAL_REACH = 8.6  # a normal density has fallen by 1e-16 this many widths out
NEWTON_STEPS = 4


def log_laplace_transform(argument: Array, scale: Array) -> Array:
    """log E exp(-argument * exp(scale * X)), for X ~ N(0, 1).

    With s = scale², t = scale * X and φ(t) = eᵗ - 1 - t, moving the path of integration by -sλ gives

        -ν - sλ²/2 + log E exp((λ - ν)t - νφ(t)),    where ν = argument * exp(-sλ),

    for any λ. At the saddle point λ = ν, and then nothing cancels, in the derivatives either.
    """
    return map_in_chunks(_integrate, argument, scale, nodes=NODES)


def _integrate(argument: Array, scale: Array) -> Array:
    variance = scale * scale
    saddle = _saddle(argument, variance)
    rate = argument * jnp.exp(-variance * saddle)
    x, log_weight = _nodes(stop_gradient(saddle), stop_gradient(scale))
    t = scale[..., None] * x
    exponent = (saddle - rate)[..., None] * t - rate[..., None] * exp_remainder(t)
    # High derivatives draw on nodes whose weight alone would underflow, so it comes in two factors.
    beyond = jnp.minimum(log_weight.real - log_smallest(scale), 0)
    integral = jnp.sum(jnp.exp(log_weight - beyond + exponent) * jnp.exp(beyond), axis=-1)
    value = jnp.log(integral) - rate - 0.5 * variance * saddle * saddle
    return value - stop_gradient(jnp.where(argument == 0, value, 0))


def _saddle(argument: Array, variance: Array) -> Array:
    """The λ with λ exp(sλ) = argument, and its first two derivatives in the argument."""
    fixed, variance = stop_gradient(argument), stop_gradient(variance)
    w = lambert_w_guess(jnp.log1p(fixed * variance))
    for _ in range(NEWTON_STEPS):
        w -= (w - fixed * variance * jnp.exp(-w)) / (1 + w)
    slope = jnp.exp(-w) / (1 + w)
    step = slope * (argument - fixed)
    return fixed * jnp.exp(-w) + step - variance * (2 + w) / (2 + 2 * w) * step * step


def _nodes(saddle: Array, scale: Array) -> tuple[Array, Array]:
    """A trapezoid rule against the normal density, finest at the right, where exp(-λeᵗ) is a cliff."""
    scale = jnp.maximum(scale, jnp.finfo(scale.dtype).eps)
    drop = 100 / abs(saddle)
    cliff = jnp.log1p(drop + jnp.sqrt(2 * drop)) / scale
    representable = math.sqrt(-4 * log_smallest(scale))
    right = jnp.minimum(jnp.minimum(cliff, MAX_ORDER * scale + NORMAL_REACH), representable)
    bend = 10 / scale
    step = jnp.arcsinh((right + NORMAL_REACH) / bend) / (NODES - 1)
    v = step[..., None] * np.arange(NODES, dtype=scale.dtype)
    x = right[..., None] - bend[..., None] * jnp.sinh(v)
    if jnp.iscomplexobj(saddle):
        # Moving the path off the axis stills the oscillation of exp(-λeᵗ). Two widths cost e².
        limit = 2 / jnp.sqrt(1 + abs(saddle) * scale * scale)
        x -= 1j * jnp.clip(jnp.angle(saddle) / scale, -limit, limit)[..., None]
    spacing = (bend * step)[..., None] * jnp.cosh(v)
    return x, jnp.log(spacing / math.sqrt(2 * math.pi)) - 0.5 * x * x
