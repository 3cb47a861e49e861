"""A parametric bootstrap of the gap in log-likelihood, for models that are not nested."""

import contextlib
import math

import numpy as np

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction import predict
from jaxmix.analysis.simulation import draw_counts
from jaxmix.estimate.refit import Refitter
from jaxmix.estimate.search.loop import Status
from jaxmix.progress import progress


def simulated_gains(
    null: Fitted, other: Fitted, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """By how much `other` beats `null` on data from `null`, in the draws where both refits converge."""
    null, other = null.repeated(), other.repeated()
    predicted = predict(null, None, "new")
    refitters = [
        Refitter(fit.estimate.model, fit.design, fit.estimate.nodes) for fit in (null, other)
    ]
    gains, batches = [], math.ceil(draws / refitters[0].batch_size)
    for _ in progress(range(batches), "Bootstrapping"):
        counts = draw_counts(null, predicted, math.ceil(draws / batches), rng).astype(float)
        of_null, of_other = (
            _maxima(fit, refitter, counts)
            for fit, refitter in zip((null, other), refitters, strict=True)
        )
        gains.append(of_other - of_null)
    found = np.concatenate(gains)[:draws]
    return found[np.isfinite(found)]


def _maxima(fit: Fitted, refitter: Refitter, counts: np.ndarray) -> np.ndarray:
    maxima = refitter.maxima(counts)
    # The few that the batch leaves, at a limit or on a ridge, get the whole estimator.
    for i in np.flatnonzero(
        np.isnan(maxima) & (counts.max(axis=1) > fit.specification.family.zeros.truncates)
    ):
        # It refuses a draw that cannot determine the groups' covariance, and that draw stays out.
        with contextlib.suppress(ValueError):
            found = fit.refit(fit.design._replace(count=counts[i]))
            maxima[i] = found.loglik if found.status is Status.CONVERGED else np.nan
    return maxima
