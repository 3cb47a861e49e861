"""The maxima for many sets of counts that are like those of a fit, to a few digits."""

import numpy as np
from jaxtyping import Float

from jaxmix.estimate.estimator import Counts, Estimator
from jaxmix.estimate.integration import Integration
from jaxmix.estimate.warm_start import WarmStart
from jaxmix.model.design import Design
from jaxmix.model.padding import Padding, grown, round_up
from jaxmix.model.regression import CountRegression

BATCH_ROWS = 2**17  # refitted at once
MAX_STEPS = 60  # the few sets that need more are better left to a fit of their own
TOLERANCE = 1e-4  # on the decrement: the log-likelihood is then good to half of it
LEAST_ROOT = 0.2  # far enough from a boundary for the first climb to leave it quickly


class Refitter:
    """It starts every search from `model`, which must have been fitted to similar counts."""

    def __init__(self, model: CountRegression, design: Design, nodes: int | None) -> None:
        self._start, self._nodes = WarmStart(model, design, LEAST_ROOT), nodes or 0
        self._estimator = Estimator.for_any_counts(
            model.family, design, Integration.LAPLACE, Padding.for_refits(design)
        )
        self.batch_size = max(BATCH_ROWS // len(self._estimator.prepared.design.weight), 1)

    def maxima(self, counts: Counts) -> Float[np.ndarray, " sets"]:
        """Each set's log-likelihood, or NaN where the search did not settle."""
        # Sets of zeros, which are not chosen, cost nothing, and give every batch the same program.
        padded = grown(counts, round_up(len(counts), self.batch_size))
        chosen = padded.max(axis=1) > self._start.model.family.zeros.truncates
        options: dict = {"nodes": self._nodes, "limit": MAX_STEPS, "good_enough": TOLERANCE}
        batch = self._estimator.prepared.batch(padded)
        found = self._estimator.maximize(batch, chosen, self._start, **options)
        return np.where(found.converged, -found.best.value, np.nan)[: len(counts)]
