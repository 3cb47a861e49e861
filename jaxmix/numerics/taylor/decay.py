"""The integral of (1 + bend rate t)^(-1 / bend), which is exp(-rate t) at a bend of 0.

Its closed form is 0/0 at a rate of 0, and at a bend of 0 or 1. The integrand has a series in which
nothing cancels at any of them. So only the constant term needs care.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.special import EXP_SERIES, SERIES_RADIUS, log1p_ratio, polynomial, reciprocal
from jaxmix.numerics.taylor import series
from jaxmix.numerics.taylor.expansion import Arithmetic, Expansion
from jaxmix.numerics.taylor.interpreter import OWN_RULES
from jaxmix.numerics.taylor.wide import Wide

# The slope in the bend is of second order in the rate, and the closed form gets it by cancelling
# terms of first order. Beyond this size that leaves 9 digits of it in float64; within it, so many
# terms leave 14. Three more terms would make a Hessian take a third longer to compile.
SLIGHT, SLIGHT_TERMS = 1e-5, 4


@jax.jit
def decay_integral(end: Array, rate: Array, bend: Array) -> Array:
    """From 0 to a real or complex `end`: ((1 + bend rate end)^(1 - 1/bend) - 1) / ((bend - 1) rate)."""
    return _integral_and_log_height(end, rate, bend)[0]


@jax.jit
def _integral_and_log_height(end: Array, rate: Array, bend: Array) -> tuple[Array, Array]:
    fall = rate * end
    ratio = log1p_ratio(bend * fall)
    log_height = -fall * ratio
    exponent = (1 - bend) * log_height
    is_slight, is_near = abs(fall) * (1 + bend) < SLIGHT, abs(exponent) < SERIES_RADIUS

    slight, by_terms = jnp.where(is_slight, fall, 0), jnp.ones_like(fall)
    for k in reversed(range(SLIGHT_TERMS)):
        by_terms = 1 - (1 + k * bend) * slight * (1 / (k + 2)) * by_terms
    near = jnp.where(is_near, exponent, 0)
    by_ratios = ratio * (1 + near * polynomial(EXP_SERIES[near.real.dtype.name], near))
    direct = (jnp.exp(exponent) - 1) * reciprocal(jnp.where(is_near, 1, (bend - 1) * rate))
    return jnp.where(is_near, end * jnp.where(is_slight, by_terms, by_ratios), direct), log_height


def _own_series(arithmetic: Arithmetic, end: Any, rate: Any, bend: Any) -> Expansion | None:
    if isinstance(rate, Expansion) or isinstance(bend, Expansion):
        return None
    value, log_height = _integral_and_log_height(end.value, rate, bend)
    if len(end.terms) == 1:
        return arithmetic.lift(value)
    fall = arithmetic.wide(arithmetic.multiply(end, rate))
    height = series.decay(fall, bend, *arithmetic.reach, log_height)
    steps = arithmetic.wide(end).scaled(series.powers(end.terms))[1:]
    slope = series.multiply(steps, height, *arithmetic.reach)[: arithmetic.length - 1]
    terms = series.padded(slope.scaled(1 / (1 + series.powers(slope))), len(slope), before=1)
    return arithmetic.rounded(series.with_constant(terms, Wide(value)))


OWN_RULES["decay_integral"] = _own_series
