"""The likelihood of rows that share no effect: a sum, with nothing to integrate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxmix.likelihood.rows import row_derivatives
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression

CHUNK_ROWS = 2**14  # a chunk's weighted copy of the columns stays in the cache


class Quadratic(NamedTuple):
    """A function to second order, in the leaves of a model laid end to end."""

    value: Float[Array, ""]
    gradient: Float[Array, " n"]
    hessian: Float[Array, "n n"]


@jax.jit
def log_likelihood(model: CountRegression, design: Design) -> Float[Array, ""]:
    return jnp.sum(design.weight * model(design.predictors).log_prob(design.count))


def expand(model: CountRegression, design: Design) -> Quadratic:
    """The log-likelihood to second order. Rows beyond one chunk must fill whole chunks."""
    rows = len(design.count)
    if rows <= CHUNK_ROWS:
        return _expand_chunk(model, design)

    def chunk(start: Array) -> Quadratic:
        part = design.map_rows(lambda x: lax.dynamic_slice_in_dim(x, start, CHUNK_ROWS, x.ndim - 1))
        return _expand_chunk(model, part)

    return jax.tree.map(lambda x: x.sum(axis=0), lax.map(chunk, jnp.arange(0, rows, CHUNK_ROWS)))


def _expand_chunk(model: CountRegression, design: Design) -> Quadratic:
    """Differentiate in the few linear predictors, and only then bring in the many columns."""
    value, slopes, curvatures = row_derivatives(
        lambda linear: model.family.law(linear).log_prob(design.count),
        model.linear(design.predictors),
    )
    columns = {
        part: jnp.broadcast_to(predictor.columns, (len(predictor.columns), len(design.count)))
        for part, predictor in sorted(design.predictors.items())
    }
    blocks = {}
    for (a, b), curvature in curvatures.items():
        blocks[a, b] = (columns[a] * (design.weight * curvature)) @ columns[b].T
        blocks[b, a] = blocks[a, b].T
    return Quadratic(
        design.weight @ value,
        jnp.concatenate([columns[part] @ (design.weight * slopes[part]) for part in columns]),
        jnp.block([[blocks[a, b] for b in columns] for a in columns]),
    )
