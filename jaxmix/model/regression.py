"""The parameters of a count regression."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmix.model.arrays import Numbers
from jaxmix.model.design import Predictors
from jaxmix.model.families import Family
from jaxmix.model.groups import GroupFactor


class CountRegression(eqx.Module):
    """The coefficients of the log `"mean"`, the log `"dispersion"` and the logit of a `"zero"`."""

    family: Family = eqx.field(static=True)
    coef: dict[str, Float[Numbers, " columns"]]
    group_factors: tuple[GroupFactor, ...] = ()  # in the order of the design's groups

    def linear(self, predictors: Predictors) -> dict[str, Float[Array, " #rows"]]:
        """Each part's linear predictor, without group effects, for a likelihood to use."""
        # A row with no exposure has no weight, but its log-probability must still be finite.
        linear = {part: predictor(self.coef[part]) for part, predictor in predictors.items()}
        return {part: jnp.where(x == -jnp.inf, 0, x) for part, x in linear.items()}
