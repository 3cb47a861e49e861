"""Maximum likelihood for the leaves of any law. Call it with 64-bit floats enabled."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Bool, Float

from jaxmix.estimate.coordinates import unravel
from jaxmix.estimate.objectives.base import Chosen, Params, Values
from jaxmix.estimate.readout import DRIFT_STEP
from jaxmix.estimate.search.loop import Status, minimize
from jaxmix.laws.base import CountLaw
from jaxmix.likelihood.independent import Quadratic
from jaxmix.programs.program import program
from jaxmix.threads import block_size

LEAST_COUNTS, MOST_PADDED = 64, 4096  # distinct ones are padded, and so share programs
# If some combination of the estimates has a variance this many times that of the others, as their
# correlations measure it, the maximum is a ridge.
RIDGE = 1e6


class LawEstimate(NamedTuple):
    law: CountLaw  # with NumPy leaves
    covariance: Float[np.ndarray, "n n"]  # of the leaves laid end to end; 0 for one with no error
    is_held: Bool[np.ndarray, " n"]  # it was infinite from the start
    is_drifting: Bool[np.ndarray, " n"]  # the likelihood is highest where it is infinite
    loglik: float
    status: Status
    steps: int


class _Sample(NamedTuple):
    nobs: float
    is_held: Bool[np.ndarray, " n"]
    mesh: None = None


def estimate_law(start: CountLaw, counts: np.ndarray, weights: np.ndarray) -> LawEstimate:
    objective = _Objective(start, *_distinct(start, counts, weights))
    found, _ = minimize(objective, objective.start[None], np.ones(1, bool))
    best, is_held = jax.tree.map(lambda x: x[0], found.best), objective.batch.is_held
    status = Status(int(found.status[0]))
    is_drifting = (abs(best.step) > DRIFT_STEP / objective.unit) & (status is Status.CONVERGED)
    is_free = ~is_held & ~is_drifting
    if status is Status.CONVERGED and is_free.any():
        scale = np.sqrt(best.variances[is_free])
        spreads = np.linalg.eigvalsh(
            best.covariance[np.ix_(is_free, is_free)] / np.outer(scale, scale)
        )
        status = Status.NOT_A_MAXIMUM if spreads[-1] > RIDGE * spreads[0] else status
    unit = objective.unit * is_free
    covariance = best.covariance * np.outer(unit, unit)
    law = unravel(start, objective.leaves(best.params))
    return LawEstimate(
        law, covariance, is_held, is_drifting, -float(best.value), status, int(found.steps[0])
    )


def ravel(law: CountLaw) -> Float[np.ndarray, " n"]:
    return np.concatenate([np.zeros(0), *map(np.ravel, jax.tree.leaves(law))])


def _distinct(
    law: CountLaw, counts: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A single law needs each count only once. One with no weight may be impossible, and goes."""
    if np.prod(law.batch_shape) > 1:
        return np.where(weights > 0, counts, law.support_ends[0]), weights
    counts, places = np.unique(counts[weights > 0], return_inverse=True)
    weights = np.bincount(places, weights[weights > 0])
    extra = max(block_size(len(counts), LEAST_COUNTS, MOST_PADDED) - len(counts), 0)
    return np.pad(counts, (0, extra), mode="edge"), np.pad(weights, (0, extra))


class _Objective:
    """A leaf that starts above 1 is measured in its own size, since a step's length is capped."""

    def __init__(self, law: CountLaw, counts: np.ndarray, weights: np.ndarray) -> None:
        self._given = ravel(law)
        self.batch = _Sample(weights.sum(), np.isinf(self._given))
        finite = np.where(self.batch.is_held, 0, self._given)
        self.unit = np.maximum(abs(finite), 1)
        self.start = finite / self.unit
        self._data = jax.device_put((unravel(law, self._given), counts, weights))

    def leaves(self, params: np.ndarray) -> np.ndarray:
        return np.where(self.batch.is_held, self._given, params * self.unit)

    def expand(self, params: Params, chosen: Chosen, ceiling: Values) -> tuple[Quadratic, Self]:
        value, gradient, hessian = jax.device_get(_expand(*self._data, self.leaves(params[0])))
        free = ~self.batch.is_held
        hessian = np.where(
            np.outer(free, free), hessian * np.outer(self.unit, self.unit), np.diag(~free)
        )
        gradient = np.where(free, gradient * self.unit, 0)
        return Quadratic(value[None], gradient[None], hessian[None]), self

    def traceable(self) -> Partial:
        raise NotImplementedError("Newton's method has no use for it.")


@program
def _expand(like: CountLaw, counts: Array, weights: Array, leaves: Array) -> Quadratic:
    def loss(leaves: Array) -> Array:
        log_probs = unravel(like, leaves).log_prob(counts)
        return -(weights * jnp.where(weights > 0, log_probs, 0)).sum()

    def slopes(leaves: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(loss)(leaves)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(slopes, has_aux=True)(leaves)
    return Quadratic(value, gradient, hessian)
