"""The Poisson-Tweedie laws, whose power sets the weight of the tail at a given mean and variance."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxmix.laws.mixture import PoissonMixture
from jaxmix.laws.shape import Shape
from jaxmix.numerics.positive import Positive
from jaxmix.numerics.taylor.decay import decay_integral


class PoissonTweedie(PoissonMixture):
    """W is Tweedie, with mean 1, variance `dispersion` and the index `power`, from 1 up.

    With the mean m, dispersion d and power p, Var Y = m + d m², and

        log E[z^Y] = ((1 + (p - 1) d m (1 - z))^((p - 2) / (p - 1)) - 1) / ((2 - p) d).

    A power of 1.5 gives the Pólya-Aeppli law, and 3 the PIG. The limit at 2 is the negative binomial,
    and at 1 Neyman's type A. Give `power=`, or `free_power=`, which is log(power - 1).

    Example:
        ```python
        law = jm.PoissonTweedie(mean=8, dispersion=0.5, power=2.5)
        law.log_prob(3), law.icdf(0.99)
        ```
    """

    shapes: ClassVar[dict[str, Shape]] = {"power": Shape(start=2, low=1)}

    @staticmethod
    def log_pgf_kernel(  # type: ignore[override]
        z: Array, mean: Positive, dispersion: Positive, power: Array
    ) -> Array:
        # The series converges while this is below 1, and above a power of 2 also at 1.
        reach = (power - 1) * dispersion.value * mean.value * (abs(stop_gradient(z)) - 1)
        diverges = jnp.where(power > 2, reach > 1, reach >= 1)
        gap = mean.value * jnp.where(diverges, 0, 1 - z)
        return jnp.where(diverges, jnp.inf, -decay_integral(gap, dispersion.value, power - 1))
