"""Terms that cross a chain: the chain is eliminated first, and leaves them a dense matrix."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxmix.effects.solvers.base import Columns, Solver
from jaxmix.effects.solvers.nested import Nested
from jaxmix.effects.terms.base import Information, Loadings, Term
from jaxmix.numerics.positive_definite import PositiveDefinite


class Blocks(NamedTuple):
    """Of the curvature, or of its factor."""

    inner: Any
    coupling: Columns  # from the chain's effects to the crossed ones
    dense: Any  # among those


class Dense(Solver):
    inner: Nested

    @property
    def crossed(self) -> dict[int, slice]:
        """Where each term outside the chain stands in the dense matrix."""
        own = [i for i in range(len(self.shapes)) if i not in self.inner.chain]
        ends = np.cumsum([0, *(math.prod(self.shapes[i]) for i in own)])
        return {i: slice(ends[k], ends[k + 1]) for k, i in enumerate(own)}

    def assemble(self, terms: Sequence[Term], loadings: Loadings, information: Information) -> Any:
        def block(i: int, j: int) -> Array:
            weight = information[terms[i].part][terms[j].part]
            return terms[j].against(loadings[j], weight, terms[i], loadings[i])

        upper = {
            (i, j): block(i, j).reshape(at.stop - at.start, -1)
            for i, at in self.crossed.items()
            for j in self.crossed
            if i <= j
        }
        rows = [
            [upper[i, j] if i <= j else upper[j, i].T for j in self.crossed] for i in self.crossed
        ]
        coupling = {i: jnp.dstack([block(i, j) for j in self.crossed]) for i in self.inner.chain}
        priors = [
            jnp.broadcast_to(terms[i].precision, self.shapes[i]).ravel() for i in self.crossed
        ]
        dense = jnp.block(rows) + jnp.diag(jnp.concatenate(priors) - 1)
        return Blocks(self.inner.assemble(terms, loadings, information), coupling, dense)

    def factorize(self, curvature: Blocks) -> Blocks:
        inner = self.inner.factorize(curvature.inner)
        coupling = self.inner.forward(inner, curvature.coupling)
        rest = curvature.dense + jnp.eye(len(curvature.dense), dtype=curvature.dense.dtype)
        return Blocks(inner, coupling, PositiveDefinite.of(rest - _cross(coupling, coupling)))

    def log_determinant(self, factor: Blocks) -> Array:
        return factor.dense.log_determinant + self.inner.log_determinant(factor.inner)

    def inverse(self, factor: Blocks, right: Columns) -> Columns:
        white = self.inner.forward(factor.inner, right)
        rest = self._stacked(right) - _cross(factor.coupling, white)
        return self._with_chain(factor, white, factor.dense.solve(rest))

    def backward(self, factor: Blocks, white: Columns) -> Columns:
        """It has no derivative in the factor."""
        own = solve_triangular(factor.dense.root, self._stacked(white), lower=True, trans="T")
        return self._with_chain(factor, white, own)

    def _with_chain(self, factor: Blocks, white: Columns, own: Array) -> Columns:
        """Back substitution, once the crossed effects are known."""
        rest = {
            i: white[i] - _product(_flat(x), own).reshape(white[i].shape)
            for i, x in factor.coupling.items()
        }
        return self.inner.backward(factor.inner, rest) | self._unstacked(own)

    def units(self, dtype: Any) -> Columns:
        """The chain's columns, and then one for each crossed effect."""
        line, size = self.inner.line, max(at.stop for at in self.crossed.values())
        chain = {
            i: jnp.pad(x, [(0, 0), (0, 0), (0, size)]) for i, x in self.inner.units(dtype).items()
        }
        return chain | self._unstacked(jnp.eye(size, line + size, line, dtype))

    def _stacked(self, columns: Columns) -> Array:
        return jnp.vstack([_flat(columns[i]) for i in self.crossed])

    def _unstacked(self, matrix: Array) -> Columns:
        return {i: matrix[at].reshape(*self.shapes[i], -1) for i, at in self.crossed.items()}


def _cross(left: Columns, right: Columns) -> Any:
    return sum(_product(_flat(x).T, _flat(right[i])) for i, x in left.items())


def _flat(columns: Array) -> Array:
    return columns.reshape(-1, columns.shape[2])


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")
