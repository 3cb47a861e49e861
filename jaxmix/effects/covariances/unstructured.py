"""Effects that are free to correlate, as in `(1 + x | g)`."""

from typing import Self

import equinox as eqx
import numpy as np

from jaxmix.effects.covariances.base import Covariance
from jaxmix.effects.covariances.diagonal import Diagonal
from jaxmix.numerics.arrays import Numbers


class Unstructured(Covariance):
    """The entries are those of a Cholesky factor, row by row. It has a block for each group term."""

    blocks: tuple[int, ...] = eqx.field(static=True)  # their sizes

    @property
    def matrix(self) -> Numbers:
        place = self.is_free.cumsum().reshape(self.is_free.shape) - 1
        return self.entries[..., place] * self.is_free

    def with_matrix(self, matrix: np.ndarray) -> Self:
        return type(self)(matrix[self.is_free], self.blocks)

    @property
    def runs(self) -> list[list[int]]:
        runs = np.split(np.arange(sum(self.blocks)), np.cumsum(self.blocks)[:-1])
        return [run.tolist() for run in runs]

    @property
    def is_sd(self) -> np.ndarray:
        return np.eye(sum(self.blocks), dtype=bool)[self.is_free]


def identity(blocks: tuple[int, ...]) -> Covariance:
    """Of the simplest kind that lets runs of so many effects correlate."""
    kind = Diagonal(None) if max(blocks) == 1 else Unstructured(None, blocks)
    return kind.with_matrix(np.eye(sum(blocks)))
