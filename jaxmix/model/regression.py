"""The parameters of a count regression."""

from collections.abc import Sequence

import equinox as eqx
from jaxtyping import Float

from jaxmix.effects.covariances.base import Covariance
from jaxmix.effects.terms.base import ByPart, Effects, Term, find_loadings, with_effects
from jaxmix.model.design import Predictors
from jaxmix.model.families import Family
from jaxmix.numerics.arrays import Numbers


class CountRegression(eqx.Module):
    """The coefficients of the log `"mean"`, the log `"dispersion"` and the logit of a `"zero"`."""

    family: Family = eqx.field(static=True)
    coef: dict[str, Float[Numbers, " columns"]]
    group_factors: tuple[Covariance, ...] = ()  # in the order of the design's terms

    def linear(
        self, predictors: Predictors, terms: Sequence[Term] = (), effects: Effects = ()
    ) -> ByPart:
        """Each part's linear predictor, in NumPy or JAX as the arrays are; with any terms' effects."""
        fixed = {part: predictor(self.coef[part]) for part, predictor in predictors.items()}
        loadings = find_loadings(terms, self.group_factors if terms else ())
        return with_effects(fixed, terms, loadings, effects)
