"""Fitting any law to a sample of counts."""

from typing import Any

import jax
import numpy as np

from jaxmix.api.law_result import LawFit
from jaxmix.api.settings import computing
from jaxmix.estimate.coordinates import unravel
from jaxmix.estimate.of_law import estimate_law, ravel
from jaxmix.estimate.search.loop import Status
from jaxmix.laws.base import CountLaw, check_law
from jaxmix.messages import ConvergenceWarning, warn

MAX_PARAMETERS = 200  # the Hessian costs one pass over the counts for each


def fit_law(start: CountLaw, counts: Any, freq_weights: Any = None) -> LawFit:
    """Fit a law's parameters by maximum likelihood, always in float64.

    Args:
        start: Any law. Its leaves are the parameters, and the search climbs from their values. A
            leaf that is infinite, such as the log of a dispersion of 0, stays so.
        counts: Whole numbers. If the law is a batch, they must broadcast against it.
        freq_weights: How many times each count was seen.

    Example:
        ```python
        start = jm.OutbreakSize(jm.GammaPoisson(mean=0.5, dispersion=1))
        found = jm.fit_law(start, [1, 2, 3, 5, 14], freq_weights=[40, 9, 4, 2, 1])
        found.estimate(lambda law: law.offspring.mean)
        ```
    """
    start = check_law(getattr(start, "law", start))
    if not 0 < len(leaves := ravel(start)) <= MAX_PARAMETERS:
        raise ValueError(
            f"The law must have from 1 to {MAX_PARAMETERS} parameters, not {len(leaves)}."
        )
    if np.isnan(leaves).any():
        raise ValueError("A parameter of the starting law is NaN.")
    counts, weights = _read_sample(counts, freq_weights, start.batch_shape)
    with computing():
        start = unravel(start, leaves)
        found = estimate_law(start, counts, weights)
        if found.status is Status.NOT_FINITE and found.steps == 1:
            _explain_start(jax.device_put(start), counts, weights)
    result = LawFit(found, weights.sum())
    if result.failure:
        warn(result.failure, ConvergenceWarning)
    return result


def _read_sample(
    counts: Any, weights: Any, batch: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    labels = [x.index for x in (counts, weights) if hasattr(x, "iloc")]
    if len(labels) == 2 and not labels[0].equals(labels[1]):
        raise ValueError(
            "`counts` and `freq_weights` have different indexes. Put them in one order."
        )
    counts = _whole_numbers("counts", counts)
    weights = np.ones_like(counts) if weights is None else _whole_numbers("freq_weights", weights)
    if weights.shape != counts.shape:
        raise ValueError(
            f"`freq_weights` has the shape {weights.shape}, and `counts` {counts.shape}."
        )
    if not weights.sum():
        raise ValueError("There are no counts to fit.")
    sizes = zip(batch[::-1], (*counts.shape[::-1], *[1] * len(batch)), strict=False)
    if any(laws not in (1, own) for laws, own in sizes):
        raise ValueError(
            f"Counts of shape {counts.shape} do not fill a batch of laws of shape {batch}."
        )
    return counts, weights


def _whole_numbers(name: str, values: Any) -> np.ndarray:
    try:
        numbers = np.atleast_1d(np.ma.asarray(values, float).filled(np.nan))
    except (TypeError, ValueError) as error:
        raise TypeError(f"`{name}` must be an array of numbers: {error}.") from None
    if (wrong := ~((numbers >= 0) & (numbers == np.floor(numbers)) & (numbers < np.inf))).any():
        raise ValueError(
            f"`{name}` must be whole numbers from 0 up, but entry {np.flatnonzero(wrong)[0]} is "
            f"{numbers[wrong][0]:g}."
        )
    return numbers


def _explain_start(start: CountLaw, counts: np.ndarray, weights: np.ndarray) -> None:
    """Outside `jit`, a law that cannot give a probability says why."""
    log_probs = np.asarray(start.log_prob(np.where(weights > 0, counts, start.support_ends[0])))
    if (impossible := (log_probs.reshape(counts.shape) == -np.inf) & (weights > 0)).any():
        raise ValueError(
            f"The count {counts[impossible][0]:g} is impossible under the starting law."
        )
