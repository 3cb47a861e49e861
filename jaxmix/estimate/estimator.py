"""Maximum likelihood, from a design to an estimate. Call it with 64-bit floats enabled."""

from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Bool, Float

from jaxmix.estimate.identify import Identified, identify
from jaxmix.estimate.loop import Status
from jaxmix.estimate.objective import Objective
from jaxmix.estimate.prepare import pad, prepare
from jaxmix.estimate.search import is_at_zero, search
from jaxmix.estimate.start import starting_point
from jaxmix.model.design import Design, Predictor
from jaxmix.model.families import Family
from jaxmix.model.regression import CountRegression

LOG_OF_ZERO = -60.0  # the finite leaf that stands for a boundary at 0, in float32 too
# With nothing left to gain, Newton's step to a maximum is tiny. Toward a supremum at infinity it is
# about 1 in the predictor of some row, and the standard errors there are in the thousands.
DRIFT_STEP, DRIFT_ERROR = 0.05, 1e3


class Coefficients(NamedTuple):
    """What is known of one part's coefficients."""

    estimate: Float[np.ndarray, " columns"]  # ±inf on a boundary, and NaN if the data cannot tell
    covariance: Float[np.ndarray, "columns columns"]  # from the joint information
    identified: Identified


class Estimate(NamedTuple):
    model: CountRegression  # with NumPy leaves that are all finite
    parts: dict[str, Coefficients]
    loglik: float
    status: Status
    steps: int
    shortfall: float  # about how much the log-likelihood could still rise


def estimate(
    family: Family, design: Design, optimizer: optax.GradientTransformation | None = None
) -> Estimate:
    identified = identify(family, design)
    padded, coordinates = prepare(family, design, identified)
    objective = jax.device_put(Objective(padded, coordinates))
    weights = {part: design.weight * known.informative for part, known in identified.items()}
    shares = {
        part: pad(weight / weight.sum(), len(padded.count)) for part, weight in weights.items()
    }
    start = np.asarray(starting_point(objective.design, objective.coordinates, shares))
    is_root = np.asarray(coordinates.unit > 0)
    point, status, steps = search(objective, start, is_root, optimizer)

    converged = status is Status.CONVERGED
    at_zero = is_root & is_at_zero(point) & converged
    leaves = np.where(at_zero, LOG_OF_ZERO, point.leaves)
    drift = (
        np.where(is_root, np.maximum(point.step * point.slope, 0) * ~at_zero, point.step)
        * converged
    )
    covariance = point.slope[:, None] * point.covariance * point.slope
    coef, parts = {}, {}
    for part, positions in coordinates.unravel(np.arange(len(leaves))).coef.items():
        known, predictor = identified[part], design.predictors[part]
        own, transform = positions[: known.basis.rank], known.basis.transform
        coef[part] = known.at_limit(transform @ leaves[own], predictor)
        finite = Coefficients(
            coef[part], transform @ covariance[np.ix_(own, own)] @ transform.T, known
        )
        parts[part] = _mark_limits(finite, predictor, transform @ drift[own], at_zero[own].any())
    model = CountRegression(family, coef)
    return Estimate(model, parts, -float(point.value), status, steps, float(point.decrement) / 2)


def _mark_limits(
    part: Coefficients, predictor: Predictor, step: np.ndarray, at_zero: Bool[np.ndarray, ""]
) -> Coefficients:
    """Put ±inf and NaN where they belong, given the step that Newton's method would take next."""
    known = part.identified
    direction, unknown = known.direction - at_zero, known.basis.aliased
    if (abs(step @ predictor.columns) * known.informative).max() > DRIFT_STEP:
        reach = abs(predictor.columns).max(axis=1)
        unknown = unknown | (np.sqrt(np.diagonal(part.covariance)) * reach > DRIFT_ERROR)
        direction = np.where(abs(step) * reach > DRIFT_STEP / len(step), step, direction)
    estimate = np.where(
        direction == 0, np.where(unknown, np.nan, part.estimate), np.copysign(np.inf, direction)
    )
    is_finite = np.isfinite(estimate)
    return Coefficients(
        estimate, np.where(is_finite[:, None] & is_finite, part.covariance, np.nan), known
    )
