"""A fit's log-likelihood at any other parameters."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from jaxmix.analysis.fitted import Fitted
from jaxmix.likelihood import function
from jaxmix.likelihood.integrators.choice import integrator
from jaxmix.model.design import Design, Predictor
from jaxmix.model.regression import CountRegression


def log_likelihood(fitted: Fitted, model: CountRegression) -> Array:
    """Groups are integrated out by the fit's own method, starting from its effects."""
    design = fitted.design
    if jnp.result_type(model.coef["mean"]) != jnp.float64:
        model, design = _about_estimate(fitted, model)
    own = integrator(design, fitted.estimate.nodes or 0)
    return function.log_likelihood(model, design, own, fitted.estimate.effects)


def _about_estimate(fitted: Fitted, model: CountRegression) -> tuple[CountRegression, Design]:
    """The same predictors, as their values at the estimate plus a change.

    The terms of a predictor can be a million times their sum, as in a cubic in calendar years, and
    float32 then leaves nothing of it. The estimate's sum is known in float64.
    """
    coef, predictors = {}, {}
    for part, (columns, offset) in fitted.design.predictors.items():
        estimate, given = fitted.estimate.model.coef[part], jnp.asarray(model.coef[part])
        change = given - estimate.astype(given.dtype)
        # Far from the estimate, it is the change that has the larger terms.
        is_near = (abs(change) - abs(given)) @ fitted.estimate.parts[part].basis.column_size < 0
        coef[part] = jnp.where(is_near, change, given)
        predictors[part] = Predictor(
            columns, jnp.where(is_near, estimate @ columns + offset, offset)
        )
    return dataclasses.replace(model, coef=coef), fitted.design._replace(predictors=predictors)
