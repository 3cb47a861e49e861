"""What is known of a fitted model, in the user's own parameters."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxmix.effects.covariances.base import Covariance
from jaxmix.effects.terms.base import Information
from jaxmix.estimate.basis import Basis
from jaxmix.estimate.search.loop import Status
from jaxmix.model.regression import CountRegression


class Coefficients(NamedTuple):
    """Of one part.

    `errors` are vectors whose sum, each times a standard normal of its own, is the estimate's error.
    All parts and groupings share those normals, and so keep the whole joint covariance.
    """

    estimate: Float[np.ndarray, " columns"]  # ±inf on a boundary, and NaN if the data cannot tell
    errors: Float[np.ndarray, "errors columns"]
    basis: Basis  # of the rows that bear on them
    root_variance: float  # for a shared part at 0, the variance of its square root

    @property
    def covariance(self) -> Float[np.ndarray, "columns columns"]:
        is_finite = np.isfinite(self.estimate)
        return np.where(is_finite[:, None] & is_finite, self.errors.T @ self.errors, np.nan)


class GroupEstimate(NamedTuple):
    covariance: Covariance
    standard_effects: Float[np.ndarray, "levels effects"]  # its matrix turns these into the effects
    is_singular: Bool[np.ndarray, " effects"]  # whether the earlier effects determine each
    errors: Float[np.ndarray, "errors effects effects"]  # its matrix's


class ByRow(NamedTuple):
    informative: Bool[np.ndarray, " rows"]  # of the mean
    separated: Bool[np.ndarray, " rows"]
    information: Information  # at the effects' mode, if there are any


class Estimate(NamedTuple):
    model: CountRegression  # with NumPy leaves that are all finite
    parts: dict[str, Coefficients]
    groups: tuple[GroupEstimate, ...]
    by_row: ByRow | None  # a file does not hold it
    integrator: str  # its name
    nodes: int | None  # along each axis, unless the method was Laplace's
    # What that integral may be off by: in the log-likelihood, and in an estimate's standard errors.
    error: tuple[float, float] | None  # None if it was not estimated
    is_restricted: bool  # by REML
    loglik: float
    status: Status
    steps: int
    shortfall: float  # about how much the log-likelihood could still rise

    @property
    def effects(self) -> tuple[np.ndarray, ...]:
        return tuple(group.standard_effects for group in self.groups)

    def times(self, scale: float) -> "Estimate":
        """With every weight multiplied by this, for a model with no groups."""
        parts = {
            part: x._replace(errors=x.errors / scale**0.5, root_variance=x.root_variance / scale)
            for part, x in self.parts.items()
        }
        return self._replace(
            parts=parts, loglik=self.loglik * scale, shortfall=self.shortfall * scale
        )
