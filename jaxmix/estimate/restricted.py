"""REML: the variances maximize the likelihood with the mean's coefficients integrated out.

That integral is by Laplace's method, in one of two ways.

- Jointly with the effects, as in glmmTMB. The coefficients are one more term, with a flat prior, and
  their estimate is the joint mode.
- After the effects, however those are integrated. The objective loses half the log determinant of the
  coefficients' information (Cox and Reid 1987), and their estimate is the maximum given the variances.
  The joint mode would undo an accurate integral: it ignores the skewness of small groups.
"""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

from jaxmix.effects.covariances.flat import Flat
from jaxmix.effects.solvers.choice import Nesting
from jaxmix.effects.terms.shared import Shared
from jaxmix.estimate.basis import Basis
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.climbs import Mode
from jaxmix.estimate.objectives.marginal import Marginal
from jaxmix.estimate.search.loop import Search, minimize
from jaxmix.likelihood.sensitivity import effect_covariances

type Maximize = Callable[[Batch], Search]
DIFFERENCE = 1e-5  # the mode is good to 3e-11, so over this step its slopes are to 1e-5
CHOSEN = np.ones(1, bool)  # REML is for a single set


def jointly(maximize: Maximize, batch: Batch) -> Search:
    design, coordinates = batch.design, batch.coordinates
    columns, mean = design.predictors["mean"].columns, coordinates.places.coef["mean"]
    flat = Shared("mean", columns, Flat(np.zeros(0), len(columns)), 1)
    nesting = Nesting.from_solver(design.solver) if design.terms else Nesting()
    template = dataclasses.replace(
        coordinates.template, group_factors=(*coordinates.template.group_factors, flat.covariance)
    )
    coordinates = dataclasses.replace(coordinates.holding(mean), template=template)
    design = design.with_terms([*design.terms, flat], nesting)
    found = maximize(batch := dataclasses.replace(batch, design=design, coordinates=coordinates))
    best, mode = found.best, found.integral

    def location(params: np.ndarray) -> np.ndarray:
        evaluation, _ = Marginal.of(batch, 0, mode.effects).evaluate(params, CHOSEN)
        return np.asarray(evaluation.integral.effects[-1])[0, 0]

    # The coefficients follow any error in the variances, and have one of their own given those.
    free, centre = ~np.asarray(coordinates.is_held), location(best.params)
    jacobian = np.diag(1.0 * free)
    for i in np.flatnonzero(free):
        jacobian[mean, i] = (
            location(best.params + DIFFERENCE * jacobian[:, i]) - centre
        ) / DIFFERENCE
    covariance = jacobian @ best.covariance @ jacobian.T
    model = coordinates.unravel(coordinates.leaves(best.params)[0][0])
    information = jax.tree.map(lambda x: np.asarray(x)[0], mode.information)
    covariance[:, mean[:, None], mean] += np.asarray(
        effect_covariances(model, design, information)[-1]
    )
    params = best.params.copy()
    params[:, mean] += centre
    best = best._replace(params=params, covariance=covariance)
    return found._replace(best=best, integral=mode._replace(effects=mode.effects[:-1]))


def in_turn(maximize: Maximize, batch: Batch) -> Search:
    restricted = dataclasses.replace(batch, is_restricted=True)
    if not (found := maximize(restricted)).converged.all():
        return found
    best, (nodes,) = found.best, found.integral.nodes
    mean, every = batch.coordinates.places.coef["mean"], np.arange(best.params.shape[1])
    held = dataclasses.replace(batch, coordinates=batch.coordinates.holding(np.delete(every, mean)))
    given, _ = minimize(
        Marginal.of(held, nodes, found.integral.effects).exact(), best.params, CHOSEN
    )
    last, _ = Marginal.of(restricted, nodes, found.integral.effects).evaluate(
        given.best.params, CHOSEN
    )
    # Their covariance given the variances is now the second climb's.
    block, covariance = np.ix_([0], mean, mean), best.covariance.copy()
    covariance[block] += given.best.covariance[block] - np.linalg.inv(
        np.linalg.inv(covariance)[block]
    )
    best = best._replace(
        params=given.best.params, value=np.asarray(last.value), covariance=covariance
    )
    mode = Mode(found.integral.nodes, *last.integral[1:], found.integral.error)
    return Search(best, given.status, found.steps + given.steps, mode)


def log_volume(basis: Basis) -> float:
    """What the prior adds to the log-likelihood, if its density is 1 in the user's coefficients."""
    return (
        basis.rank * np.log(2 * np.pi) / 2 + np.linalg.slogdet(basis.transform[~basis.aliased])[1]
    )
