"""From the coordinates of the search back to the user's own parameters."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxmix.estimate.basis import Basis
from jaxmix.estimate.identify import Identified
from jaxmix.estimate.point import Point
from jaxmix.model.design import Predictor
from jaxmix.model.groups import GroupFactor

LOG_OF_ZERO = -60.0  # the finite leaf that stands for a boundary at 0, in float32 too
# With nothing left to gain, Newton's step to a maximum is tiny. Toward a supremum at infinity it is
# about 1 in the predictor of some row, and the standard errors there are in the thousands.
DRIFT_STEP, DRIFT_ERROR = 0.05, 1e3


class Coefficients(NamedTuple):
    """What is known of one part's coefficients."""

    estimate: Float[np.ndarray, " columns"]  # ±inf on a boundary, and NaN if the data cannot tell
    covariance: Float[np.ndarray, "columns columns"]  # from the joint information
    errors: Float[np.ndarray, "errors columns"]  # see `independent_errors`
    basis: Basis  # of the rows that bear on them
    root_variance: float  # for a shared part at 0, the variance of its square root


class GroupEstimate(NamedTuple):
    """What is known of one grouping's effects."""

    factor: GroupFactor
    standard_effects: Float[np.ndarray, "levels effects"]  # the factor turns these into the effects
    is_singular: Bool[np.ndarray, " effects"]  # whether the earlier effects determine each
    errors: Float[np.ndarray, "errors effects effects"]  # the factor's


class Drift(NamedTuple):
    """What Newton's last step says of a supremum at infinity, for each set of counts or for one."""

    rows: Bool[np.ndarray, "*sets rows"]  # those whose predictor is on its way there
    direction: Float[np.ndarray, "*sets columns"]  # 0 for a coefficient that is not
    unknown: Bool[np.ndarray, "*sets columns"]  # those that the other rows do not determine

    def reported(self, finite: np.ndarray) -> np.ndarray:
        at_rest = np.where(self.unknown, np.nan, finite)
        return np.where(self.direction == 0, at_rest, np.copysign(np.inf, self.direction))


def find_drift(
    step: Float[np.ndarray, "*sets columns"],
    se: Float[np.ndarray, "*sets columns"],
    columns: Float[np.ndarray, "columns rows"],
    informative: Bool[np.ndarray, "*sets rows"],
) -> Drift:
    rows = (abs(step @ columns) > DRIFT_STEP) & informative
    drifts = rows.any(axis=-1, keepdims=True)
    reach = abs(columns).max(axis=1) * drifts if drifts.any() else 0
    direction = np.where(abs(step) * reach > DRIFT_STEP / len(columns), step, 0)
    return Drift(rows, direction, se * reach > DRIFT_ERROR)


def independent_errors(
    point: Point, is_held: Bool[np.ndarray, " n"]
) -> Float[np.ndarray, "errors n"]:
    """Vectors whose sum, each times a standard normal of its own, has the estimate's covariance.

    Carried through to every parameter, they keep the whole joint covariance.
    """
    scale = np.sqrt(np.diagonal(point.covariance))[~is_held]
    block = np.nan_to_num(point.covariance[np.ix_(~is_held, ~is_held)] / np.outer(scale, scale))
    variances, axes = np.linalg.eigh(block)
    return (axes * np.sqrt(abs(variances))).T * scale @ np.eye(len(is_held))[~is_held]


def coefficients(
    point: Point,
    leaves_with_slopes: tuple[np.ndarray, np.ndarray],
    errors: Float[np.ndarray, "errors n"],
    places: Int[np.ndarray, " rank"],
    known: Identified,
    predictor: Predictor,
    at_zero: Bool[np.ndarray, " rank"],
    unit: float,
    converged: bool,
) -> tuple[np.ndarray, Coefficients]:
    """Finite coefficients for the model, and those to report. `unit` is 0 unless it is a root."""
    leaves, slopes = leaves_with_slopes
    jacobian = known.basis.transform * slopes
    errors = errors[:, places] @ jacobian.T
    covariance = errors.T @ errors
    step = jacobian @ point.step[places] * converged
    root_variance = np.nan
    drift = find_drift(step, np.sqrt(np.diagonal(covariance)), predictor.columns, known.informative)
    direction = np.where(drift.direction == 0, known.direction, drift.direction)
    if unit and at_zero.all():
        root_variance = unit * point.covariance[places[0], places[0]]
        leaves, direction, errors = np.array([LOG_OF_ZERO]), np.array([-1.0]), 0 * errors
    finite = known.at_limit(known.basis.transform @ leaves, predictor)
    estimate = Drift(drift.rows, direction, drift.unknown | known.basis.aliased).reported(finite)
    is_finite = np.isfinite(estimate)
    return finite, Coefficients(
        estimate,
        np.where(is_finite[:, None] & is_finite, covariance, np.nan),
        errors,
        known.whole,
        root_variance,
    )


def group(
    point: Point,
    errors: Float[np.ndarray, "errors n"],
    places: GroupFactor,
    transform: Float[np.ndarray, "effects effects"],
    standard_effects: Float[np.ndarray, "levels effects"],
    at_zero: Bool[np.ndarray, " n"],
) -> GroupEstimate:
    """`places` holds the factor's places in the vector, and `transform` undoes its change of basis."""
    at, placement = places.entries, places.placement
    matrix = placement @ np.where(at_zero, 0, point.params)[at]
    # The change of basis spoils the triangle. Rotating the standard effects restores it.
    rotation, triangle = np.linalg.qr((transform @ matrix).T)
    signs = np.where(np.diagonal(triangle) < 0, -1, 1)
    rotation = rotation * signs
    factor = GroupFactor.from_matrix(triangle.T * signs + 0.0, places.blocks)
    errors = transform @ np.einsum("ije,ke->kij", placement, errors[:, at]) @ rotation
    return GroupEstimate(factor, standard_effects @ rotation, np.diagonal(matrix) == 0, errors)
