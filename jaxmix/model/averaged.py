"""The law of a row whose group is new: the family's law, averaged over a normal shift."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.model.design import Linear
from jaxmix.model.families import Family
from jaxmix.numerics.chunks import map_in_chunks
from jaxmix.numerics.logspace import from_smaller

# A trapezoid rule. Where counts are so large that each law is narrower than its step of 0.08 SD, a
# quantile can be off by half a step.
NODES = np.linspace(-6, 6, 151)[:, None]
LOG_TOTAL = np.log(np.exp(-(NODES**2) / 2).sum())


class Averaged(eqx.Module):
    """A vector of such laws, with as much of a `CountLaw` as quantiles and residuals need."""

    family: Family = eqx.field(static=True)
    linear: Linear
    sd: Array  # of the log mean

    @property
    @jax.jit
    def mean(self) -> Array:
        return jnp.exp(self._average(lambda law: jnp.log(law.mean), tilt=1))

    @property
    @jax.jit
    def variance(self) -> Array:
        log_square = self._average(lambda law: jnp.log(law.variance + law.mean**2), tilt=2)
        return jnp.exp(log_square) - self.mean**2

    @jax.jit
    def log_prob(self, count: Array) -> Array:
        return self._average(lambda law, count: law.log_prob(count), count)

    @jax.jit
    def log_tails(self, count: Array) -> tuple[Array, Array]:
        return from_smaller(*self._average(lambda law, count: law.log_tails(count), count))

    def _average(self, log_of: Callable[..., Any], *args: Array, tilt: int = 0) -> Any:
        """The log of the average of exp(log_of(law, *args)), which grows like the mean to the `tilt`."""

        def chunk(own: Averaged, *args: Array) -> Any:
            x = NODES + tilt * own.sd
            logs = log_of(
                own.family.law(own.linear | {"mean": own.linear["mean"] + own.sd * x}), *args
            )
            return jax.tree.map(
                lambda log: jax.nn.logsumexp(log - x * x / 2, axis=0) - LOG_TOTAL, logs
            )

        return map_in_chunks(chunk, self, *args, nodes=len(NODES))
