"""Independent effects, as in `(1 | g)` and `(1 + x || g)`."""

from typing import Self

import numpy as np

from jaxmix.effects.covariances.base import Covariance
from jaxmix.numerics.arrays import Numbers


class Diagonal(Covariance):
    """Each entry is ± an SD."""

    @property
    def matrix(self) -> Numbers:
        return self.entries[..., None] * np.eye(self.entries.shape[-1], dtype=np.int8)

    def with_matrix(self, matrix: np.ndarray) -> Self:
        return type(self)(np.diagonal(matrix))

    @property
    def runs(self) -> list[list[int]]:
        return [[effect] for effect in range(self.entries.shape[-1])]

    @property
    def is_sd(self) -> np.ndarray:
        return np.ones(self.entries.shape[-1], bool)
