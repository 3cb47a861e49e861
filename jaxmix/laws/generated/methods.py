"""A law's methods from its tables, with a refusal wherever they cannot vouch for the result."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmix.laws.arguments import concrete
from jaxmix.laws.generated import readers
from jaxmix.laws.generated.refusals import count_range
from jaxmix.laws.generated.tables import capacities, consult
from jaxmix.laws.quantile import Level
from jaxmix.numerics.logspace import past_ends


def log_prob(law: Any, count: ArrayLike) -> Array:
    least, most = count_range(law, count, law.table_limit)
    sizes = capacities(
        least if law.batch_shape or concrete(count) is None else most, most, _laws(law)
    )
    return _log_prob(sizes, law, law.as_float(count))


def log_tails(law: Any, count: ArrayLike) -> tuple[Array, Array]:
    least, _ = count_range(law, count, law.table_limit)
    return _log_tails(capacities(least, _longest(law), _laws(law)), law, law.as_float(count))


def _laws(law: Any) -> int:
    return math.prod(law.batch_shape)


def _longest(law: Any) -> float:
    return min(law.table_limit, law.support_ends[1])


@functools.partial(jax.jit, static_argnums=0)
def _log_prob(sizes: tuple[int, ...], law: Any, count: Array) -> Array:
    least, most = law.support_ends
    is_possible = (
        (count >= least) & (count <= most) & (count == jnp.floor(count)) & (count < jnp.inf)
    )
    is_held = is_possible & (count <= law.table_limit)
    held = jnp.where(is_held, count, 0)
    (value,) = consult(readers.read_masses, sizes, law, 0, held, held)
    is_unknown = jnp.isnan(count) | is_possible & ~is_held
    return jnp.where(is_possible | is_unknown, value * jnp.where(is_unknown, jnp.nan, 1), -jnp.inf)


@functools.partial(jax.jit, static_argnums=0)
def _log_tails(sizes: tuple[int, ...], law: Any, count: Array) -> tuple[Array, Array]:
    least, most = law.support_ends
    below, above = count < least, count >= most
    is_held = ~below & ~above & (count < law.table_limit + 1)
    held = jnp.where(is_held, jnp.floor(count), 0)
    lower, upper = consult(readers.read_tails, sizes, law, law.endless_prob, held, held, held)
    validity = jnp.where(is_held, 1, jnp.nan)
    return past_ends(lower * validity, upper * validity, below, above)


@jax.jit
def quantile(law: Any, q: Array, log_tail: ArrayLike) -> Array:
    law, q, log_tail = jax.lax.stop_gradient((law, q, log_tail))
    level = Level.of(q, log_tail)
    # `log_cdf` may have stopped at a shorter table, whose upper tail is 1 less a rounded sum.
    rounding = readers.SUM_ROUNDING * jnp.finfo(q.dtype).eps / (1 - q)
    level = level._replace(slack=level.slack + rounding.clip(max=readers.TOLERANCE[q.dtype.name]))
    is_asked = (q >= 0) & (q <= 1) & ~level.is_last
    questions = (
        jnp.where(is_asked, level.reached, -jnp.inf),
        (level.lower | ~is_asked).astype(q.dtype),
    )
    sizes = capacities(0, _longest(law), _laws(law))
    found, _ = consult(
        readers.read_quantiles, sizes, law, law.endless_prob, jnp.array(0), *questions
    )
    return jnp.where(is_asked, found, jnp.where(level.is_last, law.support_ends[1], jnp.nan))
