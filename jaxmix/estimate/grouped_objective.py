"""The negative marginal log-likelihood as the search sees it."""

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.likelihood import marginal
from jaxmix.likelihood.elimination import Effects
from jaxmix.likelihood.independent import Quadratic
from jaxmix.likelihood.marginal import Posterior
from jaxmix.likelihood.quadrature import Rule, gauss_hermite
from jaxmix.model.arrays import Numbers
from jaxmix.model.design import Design

DIFFERENCE = 1e-6  # the step over which the exact gradient is differenced
SHORT_STEP = 1e-4  # the exact Hessian serves this far from where it was taken
LONG_STEP = 0.15  # after a longer step the Hessian is estimated afresh, and otherwise only updated


class GroupedObjective:
    """The gradient is exact. Differencing it in every coordinate gives the Hessian, if `is_exact`.

    Until then an estimate serves, at a fraction of the cost. Each call starts from the last one's
    group effects.
    """

    def __init__(self, design: Design, coordinates: Coordinates) -> None:
        self.nobs, self.is_exact = float(np.asarray(design.weight).sum()), False
        self.design, self.coordinates = design, jax.device_put(coordinates)
        self._is_padding, self._is_sd = coordinates.is_padding, coordinates.is_sd
        self._mean = coordinates.places.coef["mean"]
        self._effects = jax.device_put(
            tuple(np.zeros(grouping.shape) for grouping in design.groups)
        )
        self._rule: Rule | None = None
        self._exact: tuple[np.ndarray, np.ndarray] | None = None
        self._last: tuple[np.ndarray, Quadratic] | None = None

    def use_nodes(self, points: int) -> None:
        """Integrate by quadrature, with this many nodes along each axis."""
        rule = gauss_hermite(points, self.design.groups[0].shape[1])
        self._rule = jax.device_put(rule._replace(size=np.int64(rule.size)))
        if self._last:
            # A secant across two rules would be meaningless, but the curvature carries over.
            self._last = (
                self._last[0],
                self._last[1]._replace(gradient=self._last[1].gradient * np.nan),
            )

    def posterior(self, params: np.ndarray) -> Posterior:
        return self._evaluate(params)[2]

    def traceable(self) -> Partial:
        return Partial(_value, self.design, self.coordinates, self._effects, self._rule)

    def expand(self, params: np.ndarray) -> Quadratic:
        params = np.asarray(params)
        value, gradient, posterior = self._evaluate(params)
        value, gradient = np.asarray(value), np.asarray(gradient)
        if not np.isfinite(value + gradient).all():
            return Quadratic(value, gradient, np.eye(len(params)))
        self._effects = posterior.effects
        if self.is_exact:
            if self._exact is None or abs(params - self._exact[0]).max() > SHORT_STEP:
                self._exact = (
                    params,
                    self._difference(
                        params, gradient, ~self._is_padding, np.zeros((len(params),) * 2)
                    ),
                )
            hessian = self._exact[1]
        elif self._last is None or abs(params - self._last[0]).max() > LONG_STEP:
            hessian = self._estimate(params, gradient, posterior)
        else:
            hessian = bfgs_update(
                self._last[1].hessian, params - self._last[0], gradient - self._last[1].gradient
            )
        self._last = params, Quadratic(value, gradient, hessian)
        return self._last[1]

    def _evaluate(self, params: np.ndarray) -> tuple[Numbers, Numbers, Posterior]:
        return _evaluate(self.design, self.coordinates, self._effects, self._rule, params)

    def _estimate(
        self, params: np.ndarray, gradient: np.ndarray, posterior: Posterior
    ) -> np.ndarray:
        """The mean's many coefficients have a formula, so only the few others are differenced."""
        known, others = np.zeros((len(params),) * 2), ~self._is_padding
        known[np.ix_(self._mean, self._mean)] = _mean_information(
            self.design, self.coordinates, posterior, params
        )
        others[self._mean] = False
        return made_convex(
            self._difference(params, gradient, others, known), params, gradient, self._is_sd
        )

    def _difference(
        self, params: np.ndarray, gradient: np.ndarray, chosen: np.ndarray, hessian: np.ndarray
    ) -> np.ndarray:
        """Fill in the rows and columns of the chosen coordinates."""
        moved = [
            self._evaluate(params + step)[1] for step in DIFFERENCE * np.eye(len(params))[chosen]
        ]
        rows = (np.array(moved) - gradient) / DIFFERENCE
        rows[:, chosen] = (rows[:, chosen] + rows[:, chosen].T) / 2
        hessian[chosen], hessian[:, chosen] = rows, rows.T
        return hessian + np.diag(self.nobs * self._is_padding)


def made_convex(
    hessian: np.ndarray, params: np.ndarray, gradient: np.ndarray, is_sd: np.ndarray
) -> np.ndarray:
    """A positive definite stand-in for a Hessian, or for each of a batch."""
    # Above an SD's estimate the likelihood flattens, and Newton's step overshoots. This term makes
    # it Fisher scoring, which does not.
    too_large = is_sd & (gradient * params > 0)
    scoring = 3 * gradient * too_large / np.where(too_large, params, 1)
    values, vectors = np.linalg.eigh(
        np.nan_to_num((hessian + hessian.mT) / 2 + scoring[..., None] * np.eye(len(is_sd)))
    )
    return (vectors * abs(values)[..., None, :]) @ vectors.mT


def bfgs_update(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """For one Hessian or a batch. It is skipped where the curvature along the step is not positive."""
    step, change = step[..., None], change[..., None]
    expected = hessian @ step
    with np.errstate(all="ignore"):
        updated = (
            hessian
            + change @ change.mT / (change.mT @ step)
            - expected @ expected.mT / (expected.mT @ step)
        )
        return np.where((change.mT @ step > 0) & (expected.mT @ step > 0), updated, hessian)


def _loss(
    params: Array, design: Design, coordinates: Coordinates, start: Effects, rule: Rule | None
) -> tuple[Array, Posterior]:
    loglik, posterior = marginal.integrate(coordinates.model(params), design, start, rule)
    return -loglik, posterior


def _value(
    design: Design, coordinates: Coordinates, start: Effects, rule: Rule | None, params: Array
) -> Array:
    return _loss(params, design, coordinates, start, rule)[0]


@jax.jit
def _evaluate(
    design: Design, coordinates: Coordinates, start: Effects, rule: Rule | None, params: Array
) -> tuple[Array, Array, Posterior]:
    (value, posterior), gradient = jax.value_and_grad(_loss, has_aux=True)(
        params, design, coordinates, start, rule
    )
    return value, gradient, posterior


@jax.jit
def _mean_information(
    design: Design, coordinates: Coordinates, posterior: Posterior, params: Array
) -> Array:
    return marginal.mean_information(coordinates.model(params), design, posterior)
