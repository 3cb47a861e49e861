"""What the likelihood needs of a solver."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, Information, Loadings, Term
from jaxmix.numerics.arrays import Numbers

type Columns = dict[int, Float[Numbers, "levels effects columns"]]  # by the place of each term


class Solver(eqx.Module):
    """It factors H = P + AᵀWA as LLᵀ, where P is the prior's precision and W the rows' information.

    A solver holds the structure alone. The curvature and the factor are values that it hands back.
    """

    shapes: tuple[tuple[int, int], ...] = eqx.field(static=True)  # each term's levels and effects

    @abc.abstractmethod
    def assemble(self, terms: Sequence[Term], loadings: Loadings, information: Information) -> Any:
        """The curvature H - I, which is all that the other methods need of the rows."""

    @abc.abstractmethod
    def factorize(self, curvature: Any) -> Any: ...

    @abc.abstractmethod
    def log_determinant(self, factor: Any) -> Float[Array, ""]:
        """It is not finite unless H is positive definite."""

    @abc.abstractmethod
    def inverse(self, factor: Any, right: Columns) -> Columns:
        """H⁻¹ @ right."""

    @abc.abstractmethod
    def backward(self, factor: Any, white: Columns) -> Columns:
        """L⁻ᵀ @ white."""

    @abc.abstractmethod
    def units(self, dtype: Any) -> Columns:
        """The identity, in as few columns as it can be: effects that never meet in L share one."""

    def solve(self, factor: Any, right: Effects) -> Effects:
        """`inverse`, for effects with or without an axis of columns."""
        return _like(right, self.inverse(factor, _as_columns(right)))

    def correlate(self, factor: Any, noise: Effects) -> Effects:
        """From independent standard normals, a draw whose covariance is H⁻¹."""
        return _like(noise, self.backward(factor, _as_columns(noise)))

    def roots(self, factor: Any) -> Effects:
        """For each level, S such that SSᵀ is its block of H⁻¹. The columns are those of `units`."""
        found = self.backward(factor, self.units(self.log_determinant(factor).dtype))
        return tuple(found[i] for i in range(len(found)))


def _as_columns(effects: Effects) -> Columns:
    return {i: jnp.reshape(x, (*x.shape[:2], -1)) for i, x in enumerate(effects)}


def _like(effects: Effects, columns: Columns) -> Effects:
    return tuple(columns[i].reshape(x.shape) for i, x in enumerate(effects))
