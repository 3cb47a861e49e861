"""Where the search begins."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float

from jaxmix.estimate.batch import Batch
from jaxmix.estimate.coordinates import Coordinates
from jaxmix.model.design import Design, Predictor
from jaxmix.model.families import Zeros

# A dispersion starts by adding at least this share to the variance: far enough from 0 to find a
# maximum inside when there is one on the boundary too.
LEAST_EXCESS = 0.3
MOST_DISPERSION = 10.0
EXTRA_ZERO_SHARE = 0.3  # of the observed zeros
LEAST_SPREAD, MOST_SPREAD = 0.05, 2.0  # variances of the log rate


@jax.jit
def starting_points(
    batch: Batch, shares: dict[str, Array], chosen: Array
) -> Float[Array, "sets n"]:
    return batch.map(Partial(_starting_point, shares=shares), chosen)


def _starting_point(
    design: Design, coordinates: Coordinates, shares: dict[str, Float[Array, " rows"]]
) -> Float[Array, " n"]:
    """Least squares on the log counts, raised to match their total; then the method of moments.

    `shares` holds the weights, summing to 1, under which each part's columns are orthonormal.
    """
    family, count, share = coordinates.template.family, design.count, shares["mean"]
    columns, offset = design.predictors["mean"]
    coef, constant = columns @ (share * (jnp.log(count + 0.5) - offset)), columns @ share
    log_mean = jnp.where(share > 0, coef @ columns + offset, -jnp.inf)
    typical, largest = share @ count, log_mean.max()
    lift = jnp.log(typical / (share @ jnp.exp(log_mean - largest))) - largest
    mean = jnp.exp(log_mean + lift)

    dispersion = share @ ((count - mean) ** 2 - count) / (share @ mean**2)
    dispersion = jnp.maximum(jnp.minimum(dispersion, MOST_DISPERSION), LEAST_EXCESS / typical)
    factors, sd = coordinates.template.group_factors, jnp.zeros(())
    if factors:
        # Groups take a share of that spread, and with it lower the median rate.
        spread = jnp.minimum(jnp.log1p(dispersion), MOST_SPREAD) / (1 + family.has_dispersion)
        spread = jnp.maximum(spread, LEAST_SPREAD)
        dispersion, lift = jnp.expm1(spread), lift - spread / 2
        sd = jnp.sqrt(spread / sum(sum(factor.blocks) for factor in factors))
    zeros = shares.get("zero", share) @ (count == 0)
    if family.zeros is Zeros.INFLATED:
        zeros *= EXTRA_ZERO_SHARE
    levels = {
        "dispersion": dispersion * typical ** (2 - family.power),
        "zero": (zeros + 0.01) / (1.01 - zeros),
    }
    units = coordinates.unravel(coordinates.unit).coef
    start = {
        part: _at_level(levels[part], design.predictors[part], shares[part], units[part])
        for part in levels
        if part in shares
    }
    start["mean"] = coef + lift * constant
    return jnp.concatenate([*jax.tree.leaves(start), *(sd * factor.entries for factor in factors)])


def _at_level(level: Array, predictor: Predictor, share: Array, unit: Array) -> Array:
    """The coordinates that bring every row's predictor nearest to log(level)."""
    if predictor.is_shared:
        return jnp.arcsinh(jnp.sqrt(level / unit))
    return predictor.columns @ (share * (jnp.log(level) - predictor.offset))
