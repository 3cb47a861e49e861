"""Effects that all the rows share, each times a dense column."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxmix.effects.terms.base import Term
from jaxmix.numerics.arrays import Numbers


class Shared(Term):
    """It has one level, and a diagonal covariance. It must come after every grouping."""

    @property
    def precision(self) -> Numbers:
        """An effect whose column is padding would otherwise have nothing to hold it."""
        return jnp.where(self.columns.any(axis=1), self.covariance.precision, 1)

    def loadings(self, root: Numbers) -> Numbers:
        return root.diagonal()[:, None] * self.columns

    def to_rows(self, loadings: Numbers, effects: Numbers) -> Numbers:
        return (effects[0].T @ loadings).T

    def to_levels(self, loadings: Numbers, values: Numbers) -> Array:
        return (loadings @ values)[None]

    def against(self, loadings: Numbers, weight: Numbers, other: Term, its_loadings: Any) -> Array:
        return other.to_levels(its_loadings, (loadings * weight).T)
