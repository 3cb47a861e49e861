"""A dense positive definite matrix, whose derivatives do not go through its Cholesky factor.

That would cost several triangular solves, each slower than the factorization, at every order.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

from jaxmix.numerics.arrays import Numbers


class PositiveDefinite(NamedTuple):
    matrix: Float[Numbers, "n n"]  # it must be symmetric, as must any change in it
    root: Float[Numbers, "n n"]  # lower triangular, and with no derivative

    @classmethod
    def of(cls, matrix: Array) -> Self:
        return cls(matrix, jnp.linalg.cholesky(lax.stop_gradient(matrix)))

    @property
    def log_determinant(self) -> Array:
        return _log_determinant(self)

    def solve(self, right: Float[Array, "n columns"]) -> Array:
        return lax.custom_linear_solve(
            lambda x: _product(self.matrix, x),
            right,
            lambda _, x: cho_solve((lax.stop_gradient(self.root), True), x),
            symmetric=True,
        )


@jax.custom_jvp
def _log_determinant(own: PositiveDefinite) -> Array:
    return 2 * jnp.log(own.root.diagonal()).sum()


@_log_determinant.defjvp
def _log_determinant_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _log_determinant(*primals), (_inverse(*primals) * tangents[0].matrix).sum()


@jax.custom_jvp
def _inverse(own: PositiveDefinite) -> Array:
    return cho_solve((own.root, True), jnp.eye(len(own.root), dtype=own.root.dtype))


@_inverse.defjvp
def _inverse_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    inverse = _inverse(*primals)
    return inverse, -_product(inverse, _product(tangents[0].matrix, inverse))


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")
