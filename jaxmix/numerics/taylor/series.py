"""Arithmetic on power series, by the recurrences in section 4.7 of Knuth's volume 2.

The leading axis holds the terms, and those left off its end are 0: with a polynomial, a recurrence
takes linear time. Each result has up to `length` terms. If `last` is given, only those up to that one
are computed, in a loop that has no reverse mode.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmix.numerics.autodiff import apart
from jaxmix.numerics.sharding import varying_alike
from jaxmix.numerics.taylor.wide import Wide

SHORT = 8  # a product with a polynomial of this many terms needs no loop
# A long sum is taken about this many numbers at a time, and only as far as it reaches.
RUN, LEAST_RUN = 256, 4
_compiled = functools.partial(jax.jit, static_argnames="length")


def add(a: Wide, b: Wide) -> Wide:
    a, b = sorted(broadcast(a, b), key=len)
    return _joined(a + b[: len(a)], b[len(a) :])


@_compiled
def multiply(a: Wide, b: Wide, length: int, last: Array | None) -> Wide:
    a, b = sorted(broadcast(a, b), key=len)
    if len(a) == 1:
        return a * b
    length = min(len(a) + len(b) - 1, length)
    shifted = padded(b, length, before=len(a) - 1)
    if len(a) <= SHORT:
        windows = shifted.map(lambda x: jnp.stack([x[j : j + length] for j in range(len(a))], 1))
        reached = column(np.arange(length)[:, None] >= np.arange(len(a))[::-1], windows)
        return (a[None, ::-1].map(lambda x: jnp.where(reached, x, 0)) * windows).sum(1).normalized()

    backward = a[::-1]

    def fill(k: Array, product: Wide) -> Wide:
        return _with_term(product, k, _convolve(backward, shifted, k, last is not None))

    return repeat(0, length, last, fill, shifted[:length].map(jnp.zeros_like))


@_compiled
def divide(a: Wide, b: Wide, length: int, last: Array | None) -> Wide:
    a, b = broadcast(a, b)
    source = a / b[:1]
    if len(b) == 1:
        return source
    source, weights = padded(source, length), -(b / b[:1])
    return _recur(source[0], weights, lambda *_: 1, length, last, source)


@_compiled
def exp(x: Wide, length: int, last: Array | None) -> Wide:
    """From y' = x'y."""
    first = Wide.from_log(x[0].value, x.is_wide)
    return _recur(first, x, lambda j, k: j / k, length, last)


@_compiled
def log(x: Wide, length: int, last: Array | None) -> Wide:
    """From y' = x'/x, but for its constant, which is left at 0."""
    k = powers(x)
    slope = divide(with_constant(x, x.like(0)).scaled(k), x, length, last)
    return slope.scaled(1 / jnp.maximum(powers(slope), 1))


@_compiled
def power(
    x: Wide, exponent: Array, length: int, last: Array | None, log_first: Array | None = None
) -> Wide:
    """From xy' = exponent x'y. `log_first` is log x[0], if that is known to more digits."""
    x, _ = broadcast(x, Wide(exponent[None]))
    # A leading power of the variable is taken out, and put back at the end.
    lead = jnp.argmax(x.mantissa != 0, axis=0)
    x = _shifted(x, -lead)
    is_nought = x.mantissa[0] == 0
    x = with_constant(x, x[0].map(lambda own, one: jnp.where(is_nought, one, own), x.like(1)))
    log_size = x[0].log if log_first is None else jnp.where(lead == 0, log_first, x[0].log)
    sign = lax.stop_gradient(jnp.sign(x.mantissa[0]) ** exponent)
    first = Wide.from_log(exponent * log_size, x.is_wide).scaled(sign * ~is_nought)
    y = _recur(first, x / x[:1], lambda j, k: (exponent * j - (k - j)) / k, length, last)
    # Unless that power is whole, the derivatives of higher order are infinite.
    onset = lax.stop_gradient(lead * exponent)
    is_singular = (onset != jnp.round(onset)) | (lead > 0) & (exponent < 1) & (exponent != 0)
    y = _shifted(padded(y, length), jnp.ceil(onset).astype(int))
    return Wide(jnp.where(is_singular & (powers(y) > onset), jnp.inf, y.mantissa), y.exponent)


@_compiled
def decay(x: Wide, bend: Array, length: int, last: Array | None, log_first: Array) -> Wide:
    """(1 + bend x)^(-1 / bend), given the log of its constant. From (1 + bend x) y' = -x'y."""
    x, base = broadcast(x, Wide((1 + bend * x[0].value)[None]))
    first = Wide.from_log(log_first, x.is_wide)
    return _recur(first, x / base, lambda j, k: -j / k - bend * ((k - j) / k), length, last)


def whole_power(x: Wide, exponent: int, length: int, last: Array | None) -> Wide:
    """By products, in which positive terms cannot cancel."""
    if exponent <= 0:
        one = x[:1].like(jnp.ones((1, *x.shape[1:])))
        return (
            whole_power(divide(one, x, length, last), -exponent, length, last) if exponent else one
        )
    if exponent == 1:
        return x
    half = whole_power(multiply(x, x, length, last), exponent // 2, length, last)
    return multiply(half, x, length, last) if exponent % 2 else half


def with_constant(x: Wide, first: Wide) -> Wide:
    return _joined(*broadcast(first[None], x[1:]))


def padded(x: Wide, length: int, before: int = 0) -> Wide:
    widths = [(before, max(length - len(x), 0))] + [(0, 0)] * (len(x.shape) - 1)
    return x[:length].map(lambda terms: jnp.pad(terms, widths))


def powers(x: Wide) -> Array:
    """0, 1, …, shaped to multiply these terms."""
    return column(jnp.arange(len(x), dtype=x.mantissa.dtype), x)


def factorials(like: Array) -> np.ndarray:
    """0!, 1!, …, shaped to turn these terms into derivatives."""
    return column(np.array([math.factorial(r) for r in range(len(like))], like.dtype), like)


def repeat[State](
    start: int, stop: int, last: Any, step: Callable[[Array, State], State], state: State
) -> State:
    end = stop if last is None else jnp.minimum(last + 1, stop)
    return lax.fori_loop(start, end, step, state)


def _recur(
    first: Wide,
    x: Wide,
    weight: Callable[[Array, Array], Any],
    length: int,
    last: Array | None,
    source: Wide | None = None,
) -> Wide:
    """y[k] = source[k] + Σ weight(j, k) x[j] y[k - j], over j from 1."""
    if len(x) == 1:
        return first[None]
    backward = x[:0:-1]

    def fill(k: Array, y: Wide) -> Wide:
        term = _convolve(backward, y, k, last is not None, weight)
        term = term if source is None else term + source[k]
        return _with_term(y, k + len(backward), term)

    start, _ = varying_alike((padded(first[None], length, before=len(backward)), x))
    return repeat(1, length, last, fill, start)[len(backward) :]


def _convolve(
    backward: Wide, shifted: Wide, k: Array, in_runs: bool, weight: Callable[..., Any] | None = None
) -> Wide:
    """Σ x[j] y[k - j], given x backward, and y after zeros. With a weight, x starts at j = 1."""

    def of_run(first: Any, size: int) -> Wide:
        # Slices clamp their start, so the last run overlaps its neighbour.
        start = jnp.maximum(len(backward) - size - first, 0)
        x, y = (
            own.map(lambda terms, at=at: lax.dynamic_slice_in_dim(terms, at, size))
            for own, at in ((backward, start), (shifted, start + k))
        )
        j = column(len(backward) - 1 - start - jnp.arange(size, dtype=k.dtype), x)
        is_new, j, dtype = j >= first, j + bool(weight), x.mantissa.dtype
        # The mask also keeps an infinite derivative out of those below it.
        is_used = is_new & (j <= k) & (x.is_wide or (y.mantissa != 0) | ~jnp.isinf(x.mantissa))
        x = Wide(jnp.where(is_used, x.mantissa, 0), x.exponent)
        return ((x.scaled(weight(j.astype(dtype), k.astype(dtype))) if weight else x) * y).sum()

    run = max(RUN // math.prod(backward.shape[1:]), LEAST_RUN)
    if not in_runs or len(backward) <= 2 * run:
        return of_run(0, len(backward))
    runs, zero = (jnp.minimum(k, len(backward) - 1) + run) // run, shifted[0].map(jnp.zeros_like)
    return lax.fori_loop(0, runs, lambda i, total: total + of_run(i * run, run), zero)


def _with_term(x: Wide, k: Array, term: Wide) -> Wide:
    # Fused into the update, the term would make XLA copy the whole series at each step.
    term = term.normalized().map(apart)
    return x.map(lambda terms, own: lax.dynamic_update_index_in_dim(terms, own, k, 0), term)


def _joined(head: Wide, tail: Wide) -> Wide:
    return head.map(lambda *parts: jnp.concatenate(parts), tail)


def _shifted(x: Wide, by: Array) -> Wide:
    """Times that power of the variable, less what falls off either end."""
    at = column(jnp.arange(len(x)), x) - by
    inside = (at >= 0) & (at < len(x))
    return x.map(lambda terms: jnp.where(inside, jnp.take_along_axis(terms, at * inside, 0), 0))


def broadcast(*series: Wide) -> list[Wide]:
    """In one shape of batch, and all wide if any is."""
    if any(x.is_wide for x in series):
        series = tuple(x.widened() for x in series)
    shape = jnp.broadcast_shapes(*(x.shape[1:] for x in series))
    return [x.map(jax.vmap(functools.partial(jnp.broadcast_to, shape=shape))) for x in series]


def column(x: Any, like: Any) -> Any:
    return x.reshape(*x.shape, *[1] * (len(like.shape) - x.ndim))
