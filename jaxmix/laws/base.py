"""What every count law can do."""

import abc
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, PRNGKeyArray


class CountLaw(eqx.Module):
    """A law on 0, 1, 2, …, or a batch of them: its leaves broadcast against each other.

    The leaves are unconstrained, so any Optax step leaves a law valid.
    """

    max_moment_order: ClassVar[int] = 30

    @abc.abstractmethod
    def log_prob(self, count: ArrayLike) -> Array:
        """log P(Y = count), which is -inf for a negative or fractional count."""

    @abc.abstractmethod
    def log_pgf(self, z: ArrayLike) -> Array:
        """log E[z^Y] for real or complex z, or infinity where that series diverges."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
        """Draws of shape `sample_shape + batch_shape`."""

    @property
    @abc.abstractmethod
    def mean(self) -> Array:
        """E[Y]."""

    @property
    @abc.abstractmethod
    def variance(self) -> Array:
        """Var[Y]."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return jnp.broadcast_shapes(*(jnp.shape(leaf) for leaf in jax.tree.leaves(self)))

    def pgf(self, z: ArrayLike) -> Array:
        """E[z^Y] for real or complex z, or infinity where that series diverges."""
        return jnp.exp(self.log_pgf(z))


def on_support(logpmf: Callable[[Array], Array], count: Array) -> Array:
    """`logpmf(count)` at whole counts and -inf elsewhere, with finite derivatives."""
    whole = (count >= 0) & (count == jnp.floor(count)) & (count < jnp.inf)
    value = logpmf(jnp.where(whole, count, 0))
    outside = jnp.where(jnp.isnan(count) | jnp.isnan(value), jnp.nan, -jnp.inf)
    return jnp.where(whole, value, outside)
