"""What is known at one value of the parameters."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxmix.numerics.arrays import Numbers

# Bounds on the decrement, which is the squared distance to the minimum in standard errors.
EXACT = 1e-14  # times the value: stop here
DRIFTING = 1e-11  # or here, if steps are still long: the supremum is then at infinity
LONG_STEP = 1e-4  # at a finite minimum, a step with so little to gain is far shorter


class Point(NamedTuple):
    """For each set of counts, or for one."""

    params: Float[Numbers, "*sets n"]
    value: Float[Numbers, "*sets"]
    decrement: Float[Numbers, "*sets"]
    is_convex: Bool[Numbers, "*sets"]
    covariance: Float[Numbers, "*sets n n"]
    step: Float[Numbers, "*sets n"]  # Newton's

    @property
    def variances(self) -> Float[np.ndarray, "*sets n"]:
        return np.diagonal(self.covariance, axis1=-2, axis2=-1)

    @property
    def tolerance(self) -> Float[np.ndarray, "*sets"]:
        return EXACT * np.maximum(abs(self.value), 10)

    @property
    def is_minimum(self) -> Bool[np.ndarray, "*sets"]:
        # Going further toward infinity would sink the curvature there into rounding error.
        slack = np.where(abs(self.step).max(axis=-1) > LONG_STEP, DRIFTING / EXACT, 1)
        return self.is_convex & (self.decrement <= slack * self.tolerance)

    @property
    def at_zero(self) -> Bool[np.ndarray, "*sets n"]:
        """Which coordinates are as near to 0 as the search is to the minimum, in standard errors."""
        nearness = 100 * np.maximum(self.decrement, self.tolerance)
        return self.params**2 <= nearness[..., None] * self.variances

    def pull(self, gradient: Float[np.ndarray, "*sets n"]) -> Float[np.ndarray, "*sets"]:
        """The most that this would move any estimate or contrast, in its own standard errors."""
        return np.sqrt(np.vecdot(gradient, np.matvec(self.covariance, gradient)))
