"""Where the search begins."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxmix.estimate.objective import Objective

# The starting dispersion, times the mean count, is at least this: far enough from 0 to find a
# maximum inside when there is one on the boundary too.
LEAST_EXCESS = 0.3
MOST_DISPERSION = 10.0


@jax.jit
def starting_point(objective: Objective) -> Array:
    """Least squares on the log counts, raised to match their total; then the method of moments."""
    count, weight, predictors = objective.design
    columns, offset = predictors["mean"]
    share = weight / objective.nobs
    # The columns are orthonormal, so least squares is a product.
    coef, constant = jnp.stack([share * (jnp.log(count + 0.5) - offset), share]) @ columns.T
    log_mean = coef @ columns + offset
    lift = jnp.log(share @ count) - jax.nn.logsumexp(log_mean, b=share)
    mean = jnp.where(share > 0, jnp.exp(log_mean + lift), 0)
    dispersion = share @ ((count - mean) ** 2 - count) / (share @ mean**2)
    excess = jnp.maximum(jnp.minimum(dispersion, MOST_DISPERSION) / objective.unit, LEAST_EXCESS)
    start = {"mean": coef + lift * constant, "dispersion": jnp.arcsinh(jnp.sqrt(excess))}
    return ravel_pytree({part: start[part] for part in predictors})[0]
