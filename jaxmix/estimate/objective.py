"""The negative log-likelihood, in coordinates that are easy to search and shapes that recur."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Bool, Float

from jaxmix.likelihood import independent
from jaxmix.likelihood.independent import CHUNK_ROWS, Quadratic
from jaxmix.model.design import Design, Predictor
from jaxmix.model.families import Family
from jaxmix.model.regression import CountRegression

# All designs up to this size are padded to it, and so share one compiled program.
SMALL_ROWS, SMALL_COLUMNS = 4096, 32
COLUMN_MULTIPLE = 8
ROOT_FLOOR = 1e-60  # keeps the logarithm of a squared root finite


class Objective(eqx.Module):
    """A function of one flat vector, over a design with orthonormal columns.

    A dispersion that all rows share is `unit * sinh(root)²`. That is a log scale where the
    dispersion matters; but 0, which a log scale never reaches, is an ordinary stationary point.
    """

    family: Family = eqx.field(static=True)
    design: Design
    is_padding: Bool[Array, " n"]
    is_root: Bool[Array, " n"]
    unit: Float[Array, ""]

    @property
    def nobs(self) -> Array:
        return self.design.weight.sum()

    def leaves(self, params: Array) -> Array:
        root = jnp.where(self.is_root, params, 1)
        return jnp.where(
            self.is_root, jnp.log(self.unit * jnp.sinh(root) ** 2 + ROOT_FLOOR), params
        )

    def model(self, leaves: Array) -> CountRegression:
        zeros = {part: jnp.zeros(len(x.columns)) for part, x in self.design.predictors.items()}
        return ravel_pytree(CountRegression(self.family, zeros))[1](leaves)

    def value(self, params: Array) -> Array:
        return -independent.log_likelihood(self.model(self.leaves(params)), self.design)

    def expand(self, params: Array) -> Quadratic:
        leaves, (slope, bend) = self.leaves(params), _two_derivatives(self.leaves, params)
        value, gradient, hessian = independent.expand(self.model(leaves), self.design)
        diagonal = jnp.where(self.is_padding, self.nobs, -gradient * bend)
        return Quadratic(
            -value, -gradient * slope, jnp.diag(diagonal) - slope[:, None] * hessian * slope
        )


def build_objective(family: Family, design: Design, transforms: dict[str, np.ndarray]) -> Objective:
    """`transforms` holds each part's change of basis."""
    rows = len(design.count)
    is_small = rows <= SMALL_ROWS
    length = SMALL_ROWS if is_small else _round_up(rows, CHUNK_ROWS)

    def pad_rows(x: np.ndarray) -> np.ndarray:
        padded = _aligned_zeros(*x.shape[:-1], length)
        padded[..., :rows] = x
        return padded

    predictors, is_padding, is_root = {}, [], []
    for part, (columns, offset) in sorted(design.predictors.items()):
        rank = transforms[part].shape[1]
        is_shared = part != "mean" and columns.shape == (1, 1)
        width = 1 if is_shared else max(_round_up(rank, COLUMN_MULTIPLE), SMALL_COLUMNS * is_small)
        if not is_shared:
            rotated = _aligned_zeros(width, length)
            np.matmul(transforms[part].T, columns, out=rotated[:rank, :rows])
            columns, offset = rotated, pad_rows(offset)
        predictors[part] = Predictor(columns, offset)
        is_padding.append(np.arange(width) >= rank)
        is_root.append(np.full(width, is_shared))
    padded = Design(pad_rows(design.count), pad_rows(design.weight), predictors)
    unit = design.weight.sum() / (design.weight @ design.count)
    arrays = padded, np.concatenate(is_padding), np.concatenate(is_root), unit
    return Objective(family, *jax.device_put(arrays))


def _aligned_zeros(*shape: int) -> np.ndarray:
    """On a CPU, JAX takes over an array that starts at a multiple of 64 bytes without a copy."""
    buffer = np.zeros(math.prod(shape) + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + math.prod(shape)].reshape(shape)


def _round_up(n: int, multiple: int) -> int:
    return multiple * math.ceil(n / multiple)


def _two_derivatives(elementwise: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    ones = jnp.ones_like(x)
    return jax.jvp(lambda x: jax.jvp(elementwise, (x,), (ones,))[1], (x,), (ones,))
