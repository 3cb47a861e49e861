"""Maximum likelihood, from a design to an estimate. Call it with 64-bit floats enabled."""

from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float

from jaxmix.estimate import readout
from jaxmix.estimate.grouped_objective import GroupedObjective
from jaxmix.estimate.grouped_search import search_grouped
from jaxmix.estimate.identify import identify
from jaxmix.estimate.loop import Status
from jaxmix.estimate.objective import IndependentObjective
from jaxmix.estimate.prepare import prepare
from jaxmix.estimate.readout import Coefficients, GroupEstimate
from jaxmix.estimate.search import is_at_zero, search
from jaxmix.estimate.start import starting_point
from jaxmix.model.design import Design
from jaxmix.model.families import Family
from jaxmix.model.regression import CountRegression


class Estimate(NamedTuple):
    model: CountRegression  # with NumPy leaves that are all finite
    parts: dict[str, Coefficients]
    groups: tuple[GroupEstimate, ...]
    information: Float[np.ndarray, " rows"] | None  # on each row's log mean, if there are groups
    nodes: int | None  # along each axis, under quadrature
    loglik: float
    status: Status
    steps: int
    shortfall: float  # about how much the log-likelihood could still rise


def estimate(
    family: Family,
    design: Design,
    *,
    by_quadrature: bool = False,
    optimizer: optax.GradientTransformation | None = None,
) -> Estimate:
    identified = identify(family, design)
    padded, coordinates, shares, group_transforms = prepare(family, design, identified)
    start = np.asarray(starting_point(padded, coordinates, shares))
    if design.groups:
        objective = GroupedObjective(padded, coordinates)
        found, nodes = search_grouped(objective, start, optimizer, by_quadrature)
        effects, information, _ = jax.device_get(objective.posterior(found.best.params))
        information = information[: len(design.count)]
    else:
        found = search(IndependentObjective(padded, coordinates), start, optimizer)
        nodes, effects, information = None, (), None

    point, converged = found.best, found.status is Status.CONVERGED
    at_zero = is_at_zero(point) & converged
    places, errors = coordinates.places, readout.independent_errors(point, coordinates.is_padding)
    parts, coef = {}, {}
    for part, known in identified.items():
        own = places.coef[part][: known.basis.rank]
        coef[part], parts[part] = readout.coefficients(
            point,
            errors,
            own,
            known,
            design.predictors[part],
            at_zero[own],
            coordinates.unit[own].sum(),
            converged,
        )
    groups = tuple(
        readout.group(point, errors, place, transform, standard[: grouping.shape[0]], at_zero)
        for place, transform, standard, grouping in zip(
            places.group_factors, group_transforms, effects, design.groups, strict=True
        )
    )
    model = CountRegression(family, coef, tuple(group.factor for group in groups))
    loglik, shortfall = -float(point.value), float(point.decrement) / 2
    return Estimate(
        model, parts, groups, information, nodes, loglik, found.status, found.steps, shortfall
    )
