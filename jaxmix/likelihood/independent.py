"""The exact derivatives of the likelihood of rows that share no effect."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxmix.likelihood.conditional import finite
from jaxmix.model.design import Design, Linear
from jaxmix.model.regression import CountRegression
from jaxmix.numerics.arrays import Numbers
from jaxmix.numerics.autodiff import diagonal_jacobian, stored
from jaxmix.numerics.chunks import chunk_size
from jaxmix.numerics.sharding import is_split
from jaxmix.programs.program import program

NUMBERS_PER_ROW = 4  # in chunks of this cost, the weighted copy of the columns stays in the cache
WIDE = 128  # with more columns, that takes shorter chunks
ROW_MULTIPLE = 1024  # an odd length takes half as long again


class Quadratic(NamedTuple):
    """A function to second order, in the leaves of a model laid end to end."""

    value: Float[Numbers, ""]
    gradient: Float[Numbers, " n"]
    hessian: Float[Numbers, "n n"]


@program
def row_slopes(model: CountRegression, design: Design) -> Linear:
    """The slope of each row's log-probability in each linear predictor."""
    linear = finite(model.linear(design.predictors))
    return diagonal_jacobian(lambda x: model.family.law(x).log_prob(design.count), linear)[1]


def expand(model: CountRegression, design: Design) -> Quadratic:
    """The log-likelihood to second order."""
    rows = len(design.count)
    width = sum(len(predictor.columns) for predictor in design.predictors.values())
    chunks = math.ceil(rows / chunk_size(NUMBERS_PER_ROW * (4 if width > WIDE else 1)))
    if chunks == 1 or is_split():
        return _expand_chunk(model, design)
    size = min(rows, ROW_MULTIPLE * math.ceil(rows / chunks / ROW_MULTIPLE))

    def chunk(start: Array) -> Quadratic:
        part = design.map_rows(lambda x: lax.dynamic_slice_in_dim(x, start, size, x.ndim - 1))
        # Slices clamp their start, so the last chunk repeats some rows of its neighbour.
        is_new = jnp.arange(size) >= start + size - rows
        return _expand_chunk(model, part._replace(weight=part.weight * is_new))

    return jax.tree.map(lambda x: x.sum(axis=0), lax.map(chunk, jnp.arange(0, rows, size)))


def _expand_chunk(model: CountRegression, design: Design) -> Quadratic:
    """Differentiate in the few linear predictors, and only then bring in the many columns."""

    def first(linear: Linear) -> tuple[Array, Linear]:
        return diagonal_jacobian(lambda x: model.family.law(x).log_prob(design.count), linear)

    (value, slopes), second = diagonal_jacobian(first, finite(model.linear(design.predictors)))
    columns = {part: design.predictors[part].columns for part in sorted(design.predictors)}

    def cross(a: str, values: Array, right: Array) -> Array:
        return _cross(columns[a], stored(design.weight * values), right)

    gradient = [cross(a, slopes[a], jnp.ones((1, 1)))[:, 0] for a in columns]
    upper = {
        (a, b): cross(a, second[a][1][b], columns[b]) for a in columns for b in columns if a <= b
    }
    blocks = [[upper[a, b] if a <= b else upper[b, a].T for b in columns] for a in columns]
    return Quadratic(design.weight @ value, jnp.concatenate(gradient), jnp.block(blocks))


def _cross(left: Array, weight: Array, right: Array) -> Array:
    """left diag(weight) rightᵀ, where a side that all rows share has just one row."""
    if right.shape[1] == 1:
        return right.T * (left @ weight[:, None] if left.shape[1] > 1 else left * weight.sum())
    return _cross(right, weight, left).T if left.shape[1] == 1 else (left * weight) @ right.T
