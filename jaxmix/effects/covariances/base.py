"""What the likelihood and the search need of a covariance."""

import abc
from typing import ClassVar, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float

from jaxmix.numerics.arrays import Numbers


class Covariance(eqx.Module):
    """A level's effects are `matrix @ u`, for standard effects u that are independent and N(0, 1).

    Any entries are valid, so a variance of 0 is an ordinary point. `matrix` is linear in them, and
    is in NumPy or JAX as they are.
    """

    entries: Float[Numbers, "*sets entries"]
    precision: ClassVar[int] = 1  # of a standard effect

    @property
    @abc.abstractmethod
    def matrix(self) -> Float[Numbers, "*sets effects effects"]:
        """A lower triangular root of the covariance."""

    @abc.abstractmethod
    def with_matrix(self, matrix: np.ndarray) -> Self:
        """One of this kind, with as much of that root as it can hold."""

    @property
    @abc.abstractmethod
    def runs(self) -> list[list[int]]:
        """The sets of effects that may correlate, and so be mixed by a change of basis."""

    @property
    def is_free(self) -> Bool[np.ndarray, "effects effects"]:
        """Which entries of `matrix` can be other than 0."""
        run = np.repeat(np.arange(len(self.runs)), [len(run) for run in self.runs])
        return np.tril(run[:, None] == run)

    @property
    @abc.abstractmethod
    def is_sd(self) -> Bool[np.ndarray, " entries"]:
        """The entries whose 0 is a boundary. The others set correlations."""

    @property
    def sd(self) -> Float[Numbers, "*sets effects"]:
        variance = (self.matrix**2).sum(axis=-1)
        # The root's slope at 0 would be NaN, and a fit on the boundary starts exactly there.
        return (variance > 0) * (variance + (variance == 0)) ** 0.5
