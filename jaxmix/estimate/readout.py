"""From the coordinates of the search back to the user's own parameters."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxmix.effects.covariances.base import Covariance
from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.identify import Identified
from jaxmix.estimate.prepare import Prepared
from jaxmix.estimate.restricted import log_volume
from jaxmix.estimate.results import ByRow, Coefficients, Estimate, GroupEstimate
from jaxmix.estimate.search.loop import Search, Status
from jaxmix.estimate.search.point import Point
from jaxmix.likelihood.integrators.choice import integrator
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression

LOG_OF_ZERO = -60.0  # the finite leaf that stands for a boundary at 0, in float32 too
# With nothing left to gain, Newton's step to a maximum is tiny. Toward a supremum at infinity it is
# about 1 in the predictor of some row, and the standard errors there are in the thousands.
DRIFT_STEP, DRIFT_ERROR = 0.05, 1e3


class PartReading(NamedTuple):
    finite: Float[
        np.ndarray, "*sets columns"
    ]  # coefficients that stand for the estimate in a model
    estimate: Float[np.ndarray, "*sets columns"]  # ±inf on a boundary, and NaN if nothing tells
    se: Float[np.ndarray, "*sets columns"]
    jacobian: Float[np.ndarray, "*sets columns rank"]  # in the coordinates
    root_variance: Float[np.ndarray, "*sets"]  # of the square root of a shared part that is 0
    settled: Bool[np.ndarray, "*sets rows"]  # those that inform it, and that no limit fits exactly


class Reading(NamedTuple):
    """For each set of counts, or for one."""

    parts: dict[str, PartReading]
    covariances: tuple[Covariance, ...]  # of the prepared design's effects, with exact zeros


@np.errstate(all="ignore")  # a search that failed may have ended anywhere
def read(
    design: Design,
    identified: dict[str, Identified],
    coordinates: Coordinates,
    found: Search,
    is_present: Bool[np.ndarray, "sets rows"],
) -> Reading:
    point, converged, places = found.best, found.converged[:, None], coordinates.places
    leaves, slopes, _ = coordinates.leaves(point.params)
    at_zero, unit, parts = point.at_zero & converged, np.asarray(coordinates.unit), {}
    is_idle = coordinates.is_idle(point.params) & converged
    for part, known in identified.items():
        own, predictor = places.coef[part][: known.basis.rank], design.predictors[part]
        jacobian = known.basis.transform * slopes[:, None, own]
        se = np.sqrt(abs(np.vecdot(jacobian @ point.covariance[:, own[:, None], own], jacobian)))
        step = np.matvec(jacobian, point.step[:, own]) * converged

        informative = known.informative & is_present
        drifting = (abs(step @ predictor.columns) > DRIFT_STEP) & informative
        drifts = drifting.any(axis=1, keepdims=True)
        reach = abs(predictor.columns).max(axis=1) * drifts if drifts.any() else 0
        direction = np.where(abs(step) * reach > DRIFT_STEP / step.shape[1], step, known.direction)

        vanishes = (at_zero & (unit > 0))[:, own].any(axis=1, keepdims=True)
        finite = known.at_limit(leaves[:, own] @ known.basis.transform.T, predictor)
        finite, direction = (
            np.where(vanishes, LOG_OF_ZERO, finite),
            np.where(vanishes, -1, direction),
        )
        is_unknown = (se * reach > DRIFT_ERROR) | is_idle[:, own].any(axis=1, keepdims=True)
        at_rest = np.where(known.basis.aliased | is_unknown, np.nan, finite)
        estimate = np.where(direction == 0, at_rest, np.copysign(np.inf, direction))
        parts[part] = PartReading(
            finite,
            estimate,
            np.where(np.isfinite(estimate), se, np.nan),
            np.where(vanishes[..., None], 0, jacobian),
            np.where(vanishes[:, 0], np.sum((unit * point.variances)[:, own], axis=1), np.nan),
            informative & ~drifting,
        )
    params = np.where(at_zero | is_idle, 0, point.params)
    return Reading(parts, jax.tree.map(lambda at: params[:, at], places.group_factors))


def in_full(
    reading: Reading,
    found: Search,
    design: Design,
    identified: dict[str, Identified],
    prepared: Prepared,
    is_restricted: bool,
) -> Estimate:
    """One set's, with the joint errors of all its parameters, and its effects."""
    point, places, parts = found.best, prepared.coordinates.places, {}
    errors = _independent_errors(point, ~prepared.coordinates.is_held)
    for part, own in reading.parts.items():
        own_errors = errors[:, places.coef[part][: own.jacobian.shape[1]]] @ own.jacobian.T
        basis = identified[part].whole
        parts[part] = Coefficients(own.estimate, own_errors, basis, float(own.root_variance))
    nodes, effects, information, error = found.integral or (np.array(0), (), {}, np.array(np.nan))
    changes = jax.tree.map(lambda at: errors[:, at], places.group_factors)
    own_effects = [x[: term.levels] for x, term in zip(effects, design.terms, strict=True)]
    groups = tuple(map(_group, reading.covariances, changes, prepared.transforms, own_effects))
    coef, mean = {part: own.finite for part, own in reading.parts.items()}, identified["mean"]
    information = jax.tree.map(lambda x: x[: len(design.count)], information)
    return Estimate(
        CountRegression(places.family, coef, tuple(group.covariance for group in groups)),
        parts,
        groups,
        ByRow(mean.informative, mean.separated, information),
        integrator(design, nodes * (nodes > 1)).name,
        int(nodes) if nodes > 1 else None,
        None if np.isnan(error).any() else tuple(error.tolist()),
        is_restricted,
        float(is_restricted and log_volume(mean.basis)) - float(point.value),
        Status(int(found.status)),
        int(found.steps),
        float(point.decrement) / 2,
    )


def _independent_errors(
    point: Point, free: Bool[np.ndarray, " n"]
) -> Float[np.ndarray, "errors n"]:
    scale = np.sqrt(point.variances)[free]
    block = np.nan_to_num(point.covariance[np.ix_(free, free)] / np.outer(scale, scale))
    variances, axes = np.linalg.eigh(block)
    return (axes * np.sqrt(abs(variances))).T * scale @ np.eye(len(free))[free]


def _group(
    covariance: Covariance, errors: Covariance, transform: np.ndarray, effects: np.ndarray
) -> GroupEstimate:
    root, rotation = triangular(transform @ covariance.matrix)
    is_singular, own_errors = (
        covariance.matrix.diagonal() == 0,
        transform @ errors.matrix @ rotation,
    )
    return GroupEstimate(covariance.with_matrix(root), effects @ rotation, is_singular, own_errors)


def triangular(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A change of basis spoils a root's triangle. This rotation of the standard effects restores it."""
    rotation, triangle = np.linalg.qr(root.T)
    signs = np.where(np.diagonal(triangle) < 0, -1, 1)
    return triangle.T * signs + 0.0, rotation * signs
