"""Elementary functions in forms that XLA compiles well, and their remainders free of cancellation."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmix.numerics.autodiff import apart

# Beyond this size the direct formulas lose at most 4 bits; within it the series take over.
SERIES_RADIUS = 0.25

# Each series stops where its next term is below the rounding error of the type.
ATANH_SERIES = {
    "float32": tuple(1 / (2 * n + 3) for n in range(4)),
    "float64": tuple(1 / (2 * n + 3) for n in range(10)),
}
EXP_SERIES = {
    "float32": tuple(1 / math.factorial(n + 2) for n in range(6)),
    "float64": tuple(1 / math.factorial(n + 2) for n in range(12)),
}
# From scripts/stirling_polynomial.py: good to 5e-7 and 1e-12 of a remainder that is below 0.09.
STIRLING_POLYNOMIAL = {
    "float32": (
        0.08303378227143118,
        -0.0007762584720770818,
        -0.0007202260396613268,
        -0.00032829999530554056,
        -0.00010740865142572193,
        -2.8985970168939896e-05,
        -8.741857376578098e-06,
        -2.387270471495539e-06,
    ),
    "float64": (
        0.08303377705499501,
        -0.0007762599042828196,
        -0.0007200595192303174,
        -0.0003282542827594731,
        -0.00010823033781156644,
        -2.921135569414272e-05,
        -7.470266653807315e-06,
        -2.039198455119803e-06,
        -5.691461374977298e-07,
        -1.5464982503418686e-07,
        -4.380943860378624e-08,
        -1.2722010041630522e-08,
        -3.5649207414917298e-09,
        -1.0648397831422067e-09,
        -3.181091518632965e-10,
        -7.804892639475559e-11,
        -2.4665384458849815e-11,
        -1.308769204474991e-11,
        -3.6976496017862605e-12,
    ),
}


def horner(coefficients: Sequence[ArrayLike], x: Array) -> Array:
    """The polynomial with these coefficients, the constant first."""
    # jnp.polyval is a scan, which XLA cannot fuse with its neighbours.
    total = jnp.asarray(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """`horner` for fixed coefficients. Its derivative is a third as long as autodiff's would be."""
    return horner(coefficients, x) if coefficients[1:] else jnp.full_like(x, coefficients[0])


@polynomial.defjvp
def _polynomial_jvp(coefficients: tuple, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    derivative = tuple(power * c for power, c in enumerate(coefficients))[1:] or (0.0,)
    return polynomial(coefficients, *primals), polynomial(derivative, *primals) * tangents[0]


@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    """1 / x, whose derivatives need no further division. XLA compiles a loop for each of those."""
    return 1 / x


reciprocal.defjvps(lambda tangent, inverse, _: -inverse * (inverse * tangent))


@jax.custom_jvp
def log(x: Array) -> Array:
    """`jnp.log`, whose derivatives all share one `reciprocal`."""
    # On a CPU, XLA does not vectorise a long loop that holds a float64 logarithm.
    return apart(jnp.log(x)) if x.dtype == jnp.float64 else jnp.log(x)


log.defjvps(lambda tangent, _, x: tangent * reciprocal(x))


@jax.custom_jvp
def logistic(x: Array) -> tuple[Array, Array]:
    """The probability at these log odds, and its complement. Their derivatives are products of them."""
    small = jnp.exp(-abs(x))
    larger = 1 / (1 + small)
    smaller = small * larger
    return jnp.where(x > 0, larger, smaller), jnp.where(x > 0, smaller, larger)


@logistic.defjvp
def _logistic_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    p, q = logistic(*primals)
    change = p * q * tangents[0]
    return (p, q), (change, -change)


@jax.jit
def log1p_remainder(x: Array, one_plus_x: Array) -> Array:
    """(x - log(1 + x)) / x², which is 1/2 at 0.

    Near x = -1 the sum `1 + x` has lost its digits, so the caller forms it some other way.
    """
    near = abs(x) < SERIES_RADIUS
    inverse = reciprocal(jnp.where(near, 2 + x, x))
    # log(1 + x) = 2 atanh(y), whose series in y² is short.
    y = x * inverse
    series = 1 - 2 * y * inverse * polynomial(ATANH_SERIES[x.real.dtype.name], y * y)
    return inverse * jnp.where(near, series, 1 - log(one_plus_x) * inverse)


def log1p_ratio(x: Array) -> Array:
    """log(1 + x) / x for x > -1 or complex x, which is 1 at 0."""
    small = abs(x) < 1
    direct = log(1 + x) * reciprocal(jnp.where(small, 1, x))
    return jnp.where(small, 1 - x * log1p_remainder(x, 1 + x), direct)


@jax.jit
def exp_remainder(x: Array) -> Array:
    """exp(x) - 1 - x, for real or complex x."""
    near = abs(x) < SERIES_RADIUS
    small = jnp.where(near, x, 0)
    series = small * small * polynomial(EXP_SERIES[x.real.dtype.name], small)
    return jnp.where(near, series, jnp.exp(x) - 1 - x)


@jax.jit
def stirling_remainder(inverse: Array) -> Array:
    """log Γ(x) - (x - ½) log x + x - ½ log 2π for x ≥ 1, given 1/x so that x may be infinite."""
    position = 3 - 4 * reciprocal(1 + inverse)
    return inverse * polynomial(STIRLING_POLYNOMIAL[inverse.dtype.name], position)


def lambert_w_guess(log1p_x: Array) -> Array:
    """The w with w exp(w) = x, to 2 % for x ≥ 0 (Winitzki 2003), given log(1 + x)."""
    return log1p_x * (1 - jnp.log(1 + log1p_x) / (2 + log1p_x))
