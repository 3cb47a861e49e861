"""The marginal likelihood of a formula, with no fit."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.api.arguments import choose_integration, read_model
from jaxmix.api.settings import computing
from jaxmix.estimate.estimator import starting_model
from jaxmix.estimate.integration import Integration
from jaxmix.formula.rows import Weights
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.likelihood.function import LogLikelihood
from jaxmix.model.regression import CountRegression


class Likelihood:
    """A regression's log-likelihood, with its random effects integrated out, as a pure JAX function.

    It takes the arguments of `fit` that define the model. Call it on a model like `init()`, or on the
    `model` of such a fit. Unless `method="laplace"`, the integral adapts to each model that it is given.

    Attributes:
        coef_names: For each part of `model.coef`, the names of its coefficients.
        effect_names: For each of `model.group_factors` in turn, the grouping and its effects' names.

    Example:
        ```python
        likelihood = jm.Likelihood("seizures ~ treatment + (1 | patient)", jm.datasets.epilepsy())
        value, gradient = jax.value_and_grad(likelihood)(likelihood.init())
        ```
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: str | type[PoissonMixture] = "nb2",
        dispersion_formula: str | None = None,
        zero_inflation: str | None = None,
        hurdle: str | None = None,
        truncated: bool = False,
        weights: str | None = None,
        freq_weights: str | None = None,
        method: str = "auto",
    ) -> None:
        options = (
            dispersion_formula,
            zero_inflation,
            hurdle,
            truncated,
            Weights(freq_weights, weights),
        )
        with computing():
            specification, design, _ = read_model(formula, data, family, *options)
            is_laplace = choose_integration(method, design) is Integration.LAPLACE
            start = starting_model(specification.family, design)
        self._function = LogLikelihood.of(design, start, is_laplace)
        self._specification = specification
        self.coef_names = {part: specification.names(part) for part in specification.encoders}
        self.effect_names = {group.name: group.effect_names for group in specification.groups}

    def __repr__(self) -> str:
        specification = self._specification
        return f"<Likelihood: {specification.family.title}, {specification.formulas['mean']}>"

    def __call__(self, model: CountRegression) -> Array:
        return self._function(model)

    def init(self) -> CountRegression:
        """A rough estimate, as an Equinox module whose leaves are unconstrained."""
        return jax.tree.map(jnp.asarray, self._function.centre)
