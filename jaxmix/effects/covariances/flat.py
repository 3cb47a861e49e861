"""Effects with no prior at all, as the coefficients that REML integrates out."""

from typing import ClassVar, Self

import equinox as eqx
import numpy as np

from jaxmix.effects.covariances.base import Covariance


class Flat(Covariance):
    """It has no entries. The density of the effects is taken to be that of N(0, I) at 0."""

    size: int = eqx.field(static=True)
    precision: ClassVar[int] = 0

    @property
    def matrix(self) -> np.ndarray:
        return np.eye(self.size, dtype=np.int8)

    def with_matrix(self, matrix: np.ndarray) -> Self:
        return type(self)(np.zeros(0), self.size)

    @property
    def runs(self) -> list[list[int]]:
        return [[effect] for effect in range(self.size)]

    @property
    def is_sd(self) -> np.ndarray:
        return np.zeros(0, bool)
