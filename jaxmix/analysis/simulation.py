"""Counts drawn from a fit."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction import Predicted, predict
from jaxmix.messages import check_whole
from jaxmix.model.design import Linear
from jaxmix.model.families import Family
from jaxmix.numerics.chunks import chunk_size
from jaxmix.programs.program import program
from jaxmix.progress import progress
from jaxmix.threads import block_size, in_threads

BATCH = 2**21  # counts drawn at once
LEAST_BLOCK = 2**15  # a smaller one would save less than a millisecond


def simulate(fitted: Fitted, data: Any, draws: int, groups: str, seed: int) -> np.ndarray:
    """Integers, unless a row has no prediction and so must be NaN."""
    check_whole("draws", draws, 1)
    predicted = predict(fitted, data, groups, with_labels=True)
    rows, rng = predicted.size, np.random.default_rng(seed)
    size = min(draws, max(BATCH // max(rows, 1), 1))
    counts = np.empty((draws, rows), np.int64)
    for start in progress(range(0, draws, size), "Simulating"):
        counts[start : start + size] = draw_counts(fitted, predicted, size, rng)[: draws - start]
    if predicted.rows.complete.all() and not np.isnan(predicted.linear["mean"]).any():
        return counts
    return predicted.to_given_rows(np.where(np.isnan(predicted.linear["mean"]), np.nan, counts))


def draw_counts(
    fitted: Fitted, predicted: Predicted, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """In each draw, the rows of a new group share one new effect."""
    linear = dict(predicted.linear)
    for term, own in zip(predicted.rows.terms, fitted.estimate.model.group_factors, strict=False):
        if (unseen := term.codes < 0).any():
            effects = rng.normal(size=(draws, -term.codes.min(), term.shape[1])).transpose(1, 2, 0)
            new = dataclasses.replace(term, codes=(-1 - term.codes) * unseen)
            linear[term.part] = (
                linear[term.part] + new.to_rows(new.loadings(own.matrix), effects).T * unseen
            )
    counts = _sample_in_blocks(predicted.family, linear, (draws, predicted.size), rng)
    check_drawn(predicted.family, counts, np.isfinite(predicted.linear["mean"]))
    return np.where(predicted.linear["mean"] == -np.inf, 0, counts)


def check_drawn(family: Family, counts: Any, is_known: Any = True) -> None:
    """Under `jit`, a draw past the end of a family's table is -1."""
    if family.max_count < np.inf and np.any(np.asarray(counts) < 0, where=is_known):
        raise ValueError(
            f"A simulated count is beyond {family.max_count:,}, the most that the family "
            f"{family.name} can draw from its generating function. Give it a `sample_multiplier`."
        )


def _sample_in_blocks(
    family: Family, linear: dict[str, Any], shape: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Blocks come in few sizes, which share their programs whatever the rows and the draws."""
    counts = np.empty(shape[0] * shape[1], np.int64)
    size = block_size(len(counts), LEAST_BLOCK, min(chunk_size(2), BATCH))
    varying = {
        part: np.broadcast_to(x, shape).ravel()
        for part, x in linear.items()
        if part == "mean" or x.ndim > 1 or (x != x[:1]).any()
    }
    shared, seed = {part: x[:1] for part, x in linear.items()}, rng.integers(2**62)

    def fill(start: int) -> None:
        block = {part: np.resize(x[start : start + size], size) for part, x in varying.items()}
        drawn = _sample(family, shared | block, seed + start)
        counts[start : start + size] = np.asarray(drawn)[: len(counts) - start]

    list(in_threads(fill, range(0, len(counts), size)))
    return counts.reshape(shape)


@program(static_argnums=(0,))
def _sample(family: Family, linear: Linear, seed: int) -> Array:
    return family.law(linear).sample(jax.random.key(seed))
