"""Effects that the rows of a group share: their data, and their covariance."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxmix.model.arrays import Numbers


class Grouping(eqx.Module):
    """One grouping factor. A design lists a chain of them, each nested in the next, then the rest."""

    codes: Int[Numbers, " rows"]
    columns: Float[Numbers, "effects rows"]
    parents: Int[Numbers, " levels"]  # each level's level in the next of the chain, else 0
    blocks: tuple[int, ...] = eqx.field(static=True)  # the sizes of the runs of correlated effects
    is_crossed: bool = eqx.field(static=True)  # whether it is outside the chain

    @property
    def shape(self) -> tuple[int, int]:
        """The number of levels, and of effects that each has."""
        return len(self.parents), len(self.columns)

    @property
    def runs(self) -> list[Float[np.ndarray, "_ rows"]]:
        """The columns of each run of correlated effects."""
        return np.split(self.columns, np.cumsum(self.blocks)[:-1])


class GroupFactor(eqx.Module):
    """A lower triangular L, for effects that are N(0, LLᵀ). Any entries are valid, 0 included.

    For a single effect there is one entry, whose size is the SD.
    """

    entries: Float[Numbers, " entries"]
    blocks: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def from_matrix(cls, matrix: Numbers, blocks: tuple[int, ...]) -> "GroupFactor":
        return cls(matrix[_free_entries(blocks)], blocks)

    @property
    def placement(self) -> Float[np.ndarray, "effects effects entries"]:
        """`placement @ entries` is L."""
        free = _free_entries(self.blocks)
        placement = np.zeros((*free.shape, free.sum()), np.int8)
        placement[free, np.arange(free.sum())] = 1
        return placement

    @property
    def matrix(self) -> Float[Array, "effects effects"]:
        return (self.placement * self.entries).sum(axis=-1)

    @property
    def sd(self) -> Float[Array, " effects"]:
        # The root's slope at 0 would be NaN, and a fit on the boundary starts exactly there.
        variance = jnp.sum(self.matrix**2, axis=1)
        return jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)


def same_partition(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two sets of codes, each from -1 up, put the same rows together."""
    pairs = a.astype(np.int64) * (b.max() + 2) + b
    return len(np.unique(pairs)) == len(np.unique(a)) == len(np.unique(b))


def _free_entries(blocks: tuple[int, ...]) -> np.ndarray:
    block = np.repeat(np.arange(len(blocks)), blocks)
    return np.tril(block[:, None] == block)
