"""The data beside simulations from the fit, reduced to sums a few rows at a time.

Every sum has the data first and then each simulation. A count's residual is the normal score of its
rank among those of its own row, which under the fit is alike for them all, and needs no cdf.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_sum
from jaxtyping import Float, Int, PRNGKeyArray
from scipy.sparse import csr_array
from scipy.special import ndtri

from jaxmix.analysis.simulation import check_drawn
from jaxmix.model.design import Linear
from jaxmix.model.families import Family, Zeros
from jaxmix.numerics.arrays import Numbers
from jaxmix.numerics.autodiff import diagonal_jacobian, stored
from jaxmix.programs.program import program
from jaxmix.threads import in_threads

CHUNK_ROWS = 128
BINS = 32  # for the frequencies of the counts
RANGES = 3  # of the fitted mean
UPPER_SHARE = 0.01  # of each row's own law: its upper tail
MAX_LEVELS = 4096  # more levels are pooled into this many, which costs power but not validity


class Cases(NamedTuple):
    """One entry for each observation."""

    counts: Float[np.ndarray, " rows"]
    linear: dict[str, np.ndarray]
    mean: Float[np.ndarray, " rows"]
    columns: Float[np.ndarray, "columns rows"]  # the mean's, scaled so that their scores are white
    codes: Int[np.ndarray, "groupings rows"]  # -1 for a row in no level


class Sums(NamedTuple):
    least: Float[Numbers, " sets"]  # the number of zeros or, in a truncated law, of ones
    frequencies: Float[Numbers, "bins sets"]
    maximum: Float[Numbers, " sets"]
    upper: Float[Numbers, " sets"]
    powers: Float[Numbers, "3 sets"]  # of the residuals
    squares_by_range: Float[Numbers, "ranges sets"]
    log_ratio_cubes: Float[Numbers, " sets"]
    scores: Float[Numbers, "scores sets"]  # in each part's constant, and in the log mean's scale
    column_scores: Float[Numbers, "columns sets"]


class Replicates(NamedTuple):
    sums: Sums
    edges: Float[np.ndarray, " bins"]  # the least count of each bin
    residuals: Float[np.ndarray, " rows"]  # the data's
    by_level: list[Float[np.ndarray, "levels sets"]]  # sums of the residuals, for each grouping
    level_sizes: list[np.ndarray]
    held_out: float  # the rows for each one fitted, or 0 if they are the fitted ones


def replicate(
    family: Family, cases: Cases, held_out: float, draws: int, key: PRNGKeyArray
) -> Replicates:
    rows, codes = len(cases.counts), np.where(cases.codes < 0, -1, cases.codes % MAX_LEVELS)
    # Ties are broken at random: the rows may be sorted by their counts.
    order = np.lexsort((np.random.default_rng(0).random(rows), cases.mean))
    ranges = np.argsort(order) * RANGES // rows
    edges = _edges(family, cases, draws, key)
    normal_scores = ndtri((np.arange(draws + 1) + 0.5) / (draws + 1))
    centred = cases.linear["mean"] - np.median(cases.linear["mean"])

    def reduce_chunk(start: int) -> tuple[Sums, list, np.ndarray]:
        at = np.arange(start, start + CHUNK_ROWS)
        part, own_ranges, own_centred = jax.tree.map(
            functools.partial(np.take, indices=at, axis=-1, mode="clip"),
            (cases._replace(codes=codes[:0]), ranges, centred),
        )
        counts, jittered = _draw(family, part.counts, part.linear, key, start, draws)
        check_drawn(family, counts)
        # NumPy sorts ten times as fast as XLA does on a CPU.
        z = np.empty(counts.shape)
        np.put_along_axis(z, np.asarray(jittered).argsort(axis=1), normal_scores, axis=1)
        sums = _reduce(family, part, own_ranges, own_centred, at < rows, edges, counts, z)
        z = z[: rows - start]
        by_level = [_sum_by_level(own[start : start + CHUNK_ROWS], z) for own in codes]
        return jax.device_get(sums), by_level, z[:, 0].copy()

    sizes = [np.bincount(own[own >= 0]) for own in codes]
    total, by_level, residuals = None, [np.zeros((len(x), draws + 1)) for x in sizes], []
    for sums, parts, own in in_threads(reduce_chunk, range(0, rows, CHUNK_ROWS), "Checking"):
        total = sums if total is None else _combine(total, sums)
        for whole, (levels, part) in zip(by_level, parts, strict=True):
            whole[levels] += part
        residuals.append(own)
    assert total is not None
    return Replicates(total, edges, np.concatenate(residuals), by_level, sizes, held_out)


def _sum_by_level(codes: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels that a chunk meets, and their sums. The host does it, so no program depends on them."""
    levels = np.unique(codes[codes >= 0])
    return levels, csr_array(levels[:, None] == codes) @ z


def _edges(family: Family, cases: Cases, draws: int, key: PRNGKeyArray) -> np.ndarray:
    """Single counts while they are few, then wider bins, over the range of a trial simulation."""
    at = np.linspace(0, len(cases.counts) - 1, CHUNK_ROWS).astype(int)
    linear = {part: x[at] for part, x in cases.linear.items()}
    # No chunk starts past the last row, so the trial has a stream of its own.
    trial = _draw(family, cases.counts[at], linear, key, len(cases.counts), draws)[0]
    low, high = np.quantile(np.asarray(trial)[:, 1:101], [0.005, 0.995]).round()
    # Bins that only widen keep the frequencies from zigzagging.
    widths = np.sort(np.diff(np.geomspace(low + 4, high + 5, BINS - 1).round()))
    edges = low + np.cumsum(
        [0, *(np.ones(int(high - low) + 1) if high - low < BINS - 2 else widths)]
    )
    edges = np.unique([int(family.zeros is Zeros.TRUNCATED), *edges])
    return np.pad(edges, (0, BINS - len(edges)), constant_values=np.inf)


@program(static_argnums=(0, 5))
def _draw(
    family: Family, count: Array, linear: Linear, key: PRNGKeyArray, start: int, draws: int
) -> tuple[Array, Array]:
    """The counts, and the same with their ties broken at random."""
    count_key, jitter_key = jax.random.split(jax.random.fold_in(key, start))
    counts = jnp.column_stack([count, family.law(linear).sample(count_key, (draws,)).T])
    return counts, counts + jax.random.uniform(jitter_key, counts.shape, jnp.float32)


@program(static_argnums=(0,))
def _reduce(
    family: Family,
    cases: Cases,
    ranges: Array,
    centred: Array,
    is_real: Array,
    edges: Array,
    counts: Array,
    z: Array,
) -> Sums:
    linear = {part: x[:, None] for part, x in cases.linear.items()}
    slopes = jax.tree.map(
        stored, diagonal_jacobian(lambda x: family.law(x).log_prob(counts), linear)[1]
    )
    real, z = is_real.astype(z.dtype), z * is_real[:, None]
    counts = jnp.where(is_real[:, None], counts, -1)
    log_ratio = jnp.log((abs(counts) + 0.5) / (cases.mean[:, None] + 0.5))
    bins = jnp.searchsorted(edges, counts, side="right", method="compare_all")
    frequencies = (
        jnp.zeros((BINS + 1, counts.shape[1])).at[bins, jnp.arange(counts.shape[1])].add(1)
    )
    return Sums(
        least=jnp.sum(counts == int(family.zeros.truncates), axis=0),
        frequencies=frequencies[1:],
        maximum=counts.max(axis=0),
        upper=jnp.sum(z > ndtri(1 - UPPER_SHARE), axis=0),
        powers=jnp.stack([jnp.sum(z**power, axis=0) for power in (1, 2, 3)]),
        squares_by_range=segment_sum(z * z, ranges, RANGES),
        log_ratio_cubes=real @ log_ratio**3,
        scores=jnp.stack(
            [*(real @ slope for slope in slopes.values()), (real * centred) @ slopes["mean"]]
        ),
        column_scores=(cases.columns * real) @ slopes["mean"],
    )


def _combine(total: Sums, sums: Sums) -> Sums:
    return jax.tree.map(np.add, total, sums)._replace(
        maximum=np.maximum(total.maximum, sums.maximum)
    )
