"""The marginal log-likelihood of a design, as a pure function of the model."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects
from jaxmix.likelihood.conditional import split
from jaxmix.likelihood.integrators import choice
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.model.design import Design, Predictor
from jaxmix.model.regression import CountRegression
from jaxmix.programs.program import program


class LogLikelihood(NamedTuple):
    design: Design
    centre: CountRegression  # a likely model, in float64
    integrator: Integrator
    start: Effects  # a guess at the effects

    @classmethod
    def of(
        cls, design: Design, centre: CountRegression, is_laplace: bool, start: Effects = ()
    ) -> Self:
        nodes = 0
        if design.terms and not is_laplace:
            nodes = choice.ENOUGH if choice.takes_quadrature(design) else choice.ladder(design)[-1]
        integrator = choice.integrator(design, np.array(nodes))
        return cls(
            design, centre, integrator, start or tuple(np.zeros(x.shape) for x in design.terms)
        )

    def __call__(self, model: CountRegression) -> Float[Array, ""]:
        self._check(model)
        design = self.design
        if jnp.result_type(model.coef["mean"]) != jnp.float64:
            model, design = self._about_centre(model)
        return _log_likelihood(model, design, self.integrator, self.start)

    def _check(self, model: CountRegression) -> None:
        if not isinstance(model, CountRegression):
            raise TypeError(f"Expected a model, such as `fit.model`, not {type(model).__name__}.")
        own, given = (_described(x) for x in (self.centre, model))
        if own != given or len({jax.tree.structure(x) for x in (self.centre, model)}) > 1:
            raise ValueError(
                f"This likelihood takes a model with {own}, but got one with {given}. "
                "For a batch of models, use `jax.vmap`."
            )

    def _about_centre(self, model: CountRegression) -> tuple[CountRegression, Design]:
        """The same predictors, as their values at the centre plus a change.

        The terms of a predictor can be a million times their sum, as in a cubic in calendar years, and
        float32 then leaves nothing of it. The centre's sum is known in float64.
        """
        coef, predictors = {}, {}
        for part, linear in self.centre.linear(self.design.predictors).items():
            (columns, offset), given = self.design.predictors[part], jnp.asarray(model.coef[part])
            change = given - self.centre.coef[part].astype(given.dtype)
            # Far from the centre, it is the change that has the larger terms.
            is_near = (abs(change) - abs(given)) @ np.linalg.norm(columns, axis=1) < 0
            coef[part] = jnp.where(is_near, change, given)
            predictors[part] = Predictor(columns, jnp.where(is_near, linear, offset))
        return dataclasses.replace(model, coef=coef), self.design._replace(predictors=predictors)


def _described(model: CountRegression) -> str:
    coef = {part: np.shape(x) for part, x in sorted(model.coef.items())}
    entries = [np.shape(x.entries) for x in model.group_factors]
    return f"the family {model.family.label}, coefficients of shapes {coef} and group factors {entries}"


@program
def _log_likelihood(
    model: CountRegression, design: Design, integrator: Integrator, start: Effects
) -> Float[Array, ""]:
    return integrator.integrate(*split(model, design), start).pieces.sum()
