"""Laplace's method, with the observed curvature (Kristensen and others 2016)."""

from jax import Array

from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.base import Integrator
from jaxmix.likelihood.mode import Peak, dot, prior_pull


class Laplace(Integrator):
    name = "Laplace's method"

    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Array:
        pull = prior_pull(rows.terms, peak.effects)
        penalty = dot(pull, peak.effects) + rows.solver.log_determinant(peak.factor)
        return (peak.log_probs.sum() - penalty / 2)[None]
