"""Maximum likelihood, from a design to an estimate. Call it with 64-bit floats enabled."""

from typing import NamedTuple

import numpy as np
import optax
import scipy.linalg
from jaxtyping import Float

from jaxmix.estimate.identify import Identified, identify
from jaxmix.estimate.loop import Point, Search, Status, minimize
from jaxmix.estimate.objective import Objective, build_objective
from jaxmix.estimate.start import starting_point
from jaxmix.model.design import Design
from jaxmix.model.families import Family
from jaxmix.model.regression import CountRegression

LOG_OF_ZERO = -60.0  # the finite leaf that stands for a dispersion of 0, in float32 too
# The likelihood can peak both at a dispersion of 0 and inside. Each of these finds one of the two.
ROOT_NEAR_ZERO, LARGE_DISPERSION = 1e-4, 3.0


class Estimate(NamedTuple):
    """A fitted model, with NumPy leaves that are all finite."""

    model: CountRegression
    covariance: dict[str, Float[np.ndarray, "columns columns"]]  # from the joint information
    identified: dict[str, Identified]
    dispersion_is_zero: bool
    loglik: float
    status: Status
    steps: int
    shortfall: float  # about how much the log-likelihood could still rise


def estimate(
    family: Family, design: Design, optimizer: optax.GradientTransformation | None = None
) -> Estimate:
    identified = identify(design)
    informative = (design.weight > 0) & ~identified["mean"].separated
    kept = design if informative.all() else design.map_rows(lambda x: x[..., informative])
    transforms = {part: identified[part].basis.transform for part in sorted(identified)}
    objective = build_objective(family, kept, transforms)
    point, status, steps = _search(objective, optimizer)

    is_zero = status is Status.CONVERGED and _is_on_boundary(objective, point)
    leaves, slope = point.leaves, point.slope
    if is_zero:
        leaves = np.where(objective.is_root, LOG_OF_ZERO, leaves)
    real = ~np.asarray(objective.is_padding)
    transform = scipy.linalg.block_diag(*transforms.values())
    jacobian = transform * slope[real]
    flat, joint = (
        transform @ leaves[real],
        jacobian @ point.covariance[np.ix_(real, real)] @ jacobian.T,
    )
    coef, covariance, start = {}, {}, 0
    for part, block in transforms.items():
        span = slice(start, start := start + len(block))
        coef[part] = identified[part].at_limit(flat[span], design.predictors[part])
        covariance[part] = joint[span, span]
    model = CountRegression(family, coef)  # type: ignore[arg-type]
    shortfall = float(point.decrement) / 2
    return Estimate(
        model, covariance, identified, is_zero, -float(point.value), status, steps, shortfall
    )


def _search(objective: Objective, optimizer: optax.GradientTransformation | None) -> Search:
    first = minimize(objective, starting_point(objective), optimizer)
    if first.status is not Status.CONVERGED or not np.any(np.asarray(objective.is_root)):
        return first
    best = first.best
    if _is_on_boundary(objective, best):
        root, to_beat = np.arcsinh(np.sqrt(LARGE_DISPERSION / float(objective.unit))), np.inf
    else:
        root, to_beat = ROOT_NEAR_ZERO, best.value
    second = minimize(objective, np.where(objective.is_root, root, best.params), optimizer, to_beat)
    is_better = second.best.value < best.value - 1000 * best.tolerance
    return (second if is_better else first)._replace(steps=first.steps + second.steps)


def _is_on_boundary(objective: Objective, point: Point) -> bool:
    """Whether the root is as near to 0 as the search has come to the minimum, in standard errors."""
    is_root = np.asarray(objective.is_root)
    distance = point.params[is_root] ** 2 / np.diagonal(point.covariance)[is_root]
    return bool(np.any(distance <= 100 * max(point.decrement, point.tolerance)))
