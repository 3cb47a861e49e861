"""The fits of this host's responses, which are read and fitted a batch at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from jaxmix.estimate.many import Counts, Estimates, ManyEstimator
from jaxmix.formula.responses import Responses
from jaxmix.threads import in_threads


class FittedMany(NamedTuple):
    estimator: ManyEstimator
    responses: Responses
    estimates: Estimates
    checksums: Float[np.ndarray, " responses"]  # the counts are not copied, and so could change

    @classmethod
    def of(cls, estimator: ManyEstimator, responses: Responses) -> Self:
        def fit_batch(counts: Counts, _: slice) -> tuple[Estimates, np.ndarray]:
            return estimator.estimate(counts), _checksums(counts)

        return cls(estimator, responses, *_map_batches(fit_batch, estimator, responses, "Fitting"))

    def map_again(self, function: Callable[[Counts, slice], Any]) -> Any:
        """`function` gets each batch and its place among the responses, which it may overrun."""

        def checked(counts: Counts, at: slice) -> Any:
            expected = self.checksums[at]
            if not np.allclose(_checksums(counts)[: len(expected)], expected, rtol=1e-12, atol=0):
                raise ValueError(
                    "`counts` has been changed since the fit, and a test must read it again."
                )
            return function(counts, at)

        return _map_batches(checked, self.estimator, self.responses, "Testing")


def _map_batches(
    function: Callable[[Counts, slice], Any],
    estimator: ManyEstimator,
    responses: Responses,
    description: str,
) -> Any:
    size = estimator.batch_size(len(responses))

    def of_batch(start: int) -> Any:
        return function(responses.read(start, size), slice(start, start + size))

    batches = in_threads(of_batch, range(0, len(responses), size), description)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(responses)], *batches)


def _checksums(counts: Counts) -> np.ndarray:
    return np.fmax(counts, 0) @ np.sqrt(2 + np.arange(counts.shape[1]))
