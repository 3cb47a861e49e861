"""Effects that the rows of a group share."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_sum
from jaxtyping import Float, Int

from jaxmix.effects.terms.base import Term
from jaxmix.numerics.arrays import Numbers

type Vectors = list[Float[Numbers, " rows"]]  # one for each effect: XLA is slow over a short axis


class Grouping(Term):
    """Each row has the effects of one level."""

    codes: Int[Numbers, " rows"]

    def loadings(self, root: Numbers) -> Vectors:
        return [sum(z * x for z, x in zip(self.columns, own, strict=True)) for own in root.T]

    def to_rows(self, loadings: Vectors, effects: Numbers) -> Numbers:
        first, *others = ((a * effects[:, e][self.codes].T).T for e, a in enumerate(loadings))
        return sum(others, first)

    def to_levels(self, loadings: Vectors, values: Numbers) -> Array:
        sums = [segment_sum((a * values.T).T, self.codes, self.levels) for a in loadings]
        return jnp.stack(sums, axis=1)

    def against(
        self, loadings: Vectors, weight: Numbers, other: "Grouping", its_loadings: Vectors
    ) -> Array:
        own, theirs = (jnp.stack(x, axis=1) for x in (loadings, its_loadings))
        products = (theirs * weight[:, None])[:, :, None] * own[:, None]
        total = jnp.zeros((*other.shape, *self.shape), products.dtype)
        return total.at[other.codes, :, self.codes].add(products).reshape(*other.shape, -1)

    def parents_in(self, outer: "Grouping") -> Int[np.ndarray, " levels"] | None:
        """Each level's level of the outer grouping, if it has only one."""
        parents = np.zeros(self.levels, np.int32)
        parents[self.codes] = outer.codes
        return parents if (parents[self.codes] == outer.codes).all() else None


def same_partition(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two sets of codes, each from -1 up, put the same rows together."""
    pairs = a.astype(np.int64) * (b.max() + 2) + b
    return len(np.unique(pairs)) == len(np.unique(a)) == len(np.unique(b))
