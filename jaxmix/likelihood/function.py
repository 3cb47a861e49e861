"""The marginal log-likelihood of a design, as a pure function of the model."""

from jax import Array
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects
from jaxmix.likelihood.conditional import split
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression
from jaxmix.programs.program import program


@program
def log_likelihood(
    model: CountRegression, design: Design, integrator: Integrator, start: Effects
) -> Float[Array, ""]:
    """`start` is a guess at the effects."""
    return integrator.integrate(*split(model, design), start).pieces.sum()
