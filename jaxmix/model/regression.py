"""The parameters of a count regression."""

import equinox as eqx
from jax import Array
from jaxtyping import Float

from jaxmix.laws.base import CountLaw
from jaxmix.model.design import Numbers, Predictors
from jaxmix.model.families import Family


class CountRegression(eqx.Module):
    """The coefficients of the log `"mean"`, the log `"dispersion"` and the logit of a `"zero"`."""

    family: Family = eqx.field(static=True)
    coef: dict[str, Float[Numbers, " columns"]]

    def linear(self, predictors: Predictors) -> dict[str, Float[Array, " #rows"]]:
        return {part: predictor(self.coef[part]) for part, predictor in predictors.items()}

    def __call__(self, predictors: Predictors) -> CountLaw:
        """The law of each row."""
        return self.family.law(self.linear(predictors))
