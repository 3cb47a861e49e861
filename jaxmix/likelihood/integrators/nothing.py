"""Rows that share no effect, and so leave nothing to integrate."""

from typing import Any

from jax import Array

from jaxmix.effects.terms.base import Effects
from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.base import Integral, Integrator


class Nothing(Integrator):
    def integrate(self, rows: Rows, inputs: Inputs, start: Effects) -> Integral:
        return Integral(self.about(None, rows, inputs), (), {})

    def about(self, peak: Any, rows: Rows, inputs: Inputs) -> Array:
        return rows.weight * rows.family.law(inputs.linear).log_prob(rows.count)
