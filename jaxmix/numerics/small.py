"""A tiny matrix for each row, with the rows on the last axis. LAPACK would take them one at a time."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

type Matrices = Float[Array, "n n rows"]


def product(a: Float[Array, "n k rows"], b: Float[Array, "k m rows"]) -> Float[Array, "n m rows"]:
    return (a[:, :, None] * b[None]).sum(axis=1)


def cholesky(rest: Matrices) -> Matrices:
    columns = []
    for j in range(len(rest)):
        columns.append(
            jnp.where(jnp.arange(len(rest))[:, None] >= j, rest[j] / rest[j, j] ** 0.5, 0)
        )
        rest = rest - columns[-1][:, None] * columns[-1]
    return jnp.stack(columns, axis=1)


def inverse(matrix: Matrices) -> Matrices:
    """By Gauss-Jordan elimination with no pivoting, for a positive definite or triangular matrix."""
    size = len(matrix)
    both = jnp.hstack(
        [matrix, jnp.broadcast_to(jnp.eye(size, dtype=matrix.dtype)[..., None], matrix.shape)]
    )
    for j in range(size):
        row = both[j] / both[j, j]
        both = (both - both[:, j, None] * row).at[j].set(row)
    return both[:, size:]
