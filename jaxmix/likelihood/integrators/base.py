"""What the search and `Likelihood` need of an integrator."""

import abc
from typing import ClassVar, NamedTuple

import equinox as eqx
from jax import Array
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, Information
from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.mode import Peak, find_peak


class Integral(NamedTuple):
    pieces: Float[Array, " pieces"]  # independent ones, whose sum is the log-likelihood
    effects: Effects  # the most probable
    information: Information  # there


class Integrator(eqx.Module):
    """The marginal likelihood, as a pure function. Its leaves set its effort, with no new program."""

    name: ClassVar[str] = ""  # for summaries

    def integrate(self, rows: Rows, inputs: Inputs, start: Effects) -> Integral:
        """`start` is a guess at the effects."""
        peak = find_peak(inputs, rows, start)
        return Integral(self.about(peak, rows, inputs), peak.effects, peak.information)

    @abc.abstractmethod
    def about(self, peak: Peak, rows: Rows, inputs: Inputs) -> Float[Array, " pieces"]:
        """The log of the integral, given the mode of its integrand."""
