"""The coordinates of the search: one flat vector, in which boundaries are ordinary points."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxmix.likelihood.independent import Quadratic
from jaxmix.model.regression import CountRegression
from jaxmix.numerics.arrays import Numbers

ROOT_FLOOR = 1e-60  # keeps the logarithm of a squared root finite
# Below this root, a part adds a millionth to the variance, and leaves nothing to determine what acts
# through it. Such a coordinate is given this curvature, which is a standard error of 1,000.
IDLE_ROOT, IDLE_CURVATURE = 1e-3, 1e-6


def unravel[Tree](like: Tree, flat: Any) -> Tree:
    """Cut a NumPy or JAX vector into leaves of the same shapes."""
    leaves, structure = jax.tree.flatten(like)
    pieces, start = [], 0
    for leaf in leaves:
        pieces.append(flat[start : (start := start + np.size(leaf))].reshape(np.shape(leaf)))
    return jax.tree.unflatten(structure, pieces)


class Coordinates(eqx.Module):
    """A map from the vector to a model's leaves, which is the identity but for its roots.

    A dispersion, or the odds of a zero, that all rows share is `unit * sinh(root)²`. That is a log
    scale where the quantity matters; but 0, which a log scale never reaches, is a stationary point.
    """

    template: CountRegression  # gives the shapes of the leaves; its covariances are identities
    is_held: Bool[Numbers, " n"]  # where it started: padding, or a parameter that is given
    unit: Float[Numbers, "*sets n"]  # 0 where a coordinate is no root
    # A root's place, with the places of what acts only through it: its part's SDs, or the law's shapes.
    dependents: tuple[tuple[int, tuple[int, ...]], ...] = eqx.field(static=True, default=())

    def holding(self, places: np.ndarray) -> Self:
        is_held = np.array(self.is_held)
        is_held[places] = True
        return dataclasses.replace(self, is_held=is_held)

    def is_idle(self, params: np.ndarray) -> Bool[np.ndarray, "sets n"]:
        is_idle = np.zeros(params.shape, bool)
        for root, places in self.dependents:
            is_idle[:, places] = abs(params[:, [root]]) < IDLE_ROOT
        return is_idle

    @property
    def is_root(self) -> Bool[np.ndarray, " n"]:
        return np.atleast_2d(np.asarray(self.unit))[0] > 0

    @property
    def places(self) -> CountRegression:
        """The model whose leaves hold their own places in the vector."""
        return self.unravel(np.arange(len(self.is_held)))

    @property
    def is_sd(self) -> Bool[np.ndarray, " n"]:
        """Which coordinates are the SDs of a covariance, given its earlier effects."""
        factors = self.template.group_factors
        coefficients = np.zeros(sum(map(len, self.template.coef.values())), bool)
        return np.concatenate([coefficients, *(x.is_sd for x in factors)])

    @property
    def is_even(self) -> Bool[np.ndarray, " n"]:
        """Coordinates whose sign is of no account. An SD's may count, if effects are correlated."""
        is_diagonal = all(x.is_sd.all() for x in self.template.group_factors)
        return self.is_root | self.is_sd & is_diagonal

    def locate(self, leaves: Float[np.ndarray, "*sets n"]) -> Float[np.ndarray, "sets n"]:
        """The inverse of `leaves`."""
        unit = np.where(self.is_root, np.asarray(self.unit), 1)
        roots = np.arcsinh(np.sqrt(np.exp(np.where(self.is_root, leaves, 0)) / unit))
        return np.where(self.is_root, roots, leaves)

    def leaves(self, params: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """The leaves and their two derivatives, in NumPy or JAX as `params` is."""
        xp = params.__array_namespace__()
        unit = xp.asarray(self.unit)
        is_root = unit > 0
        sign = xp.where(params < 0, -1, 1)
        grown = xp.expm1(2 * sign * xp.where(is_root, params, 0))
        ratio = grown / (1 + grown)
        square = grown * ratio / 4  # sinh², from a single exponential
        value = unit * square + ROOT_FLOOR
        slope = sign * unit * (grown + ratio) / (2 * value)
        bend = (2 + 4 * square) * unit / value - slope**2
        return xp.where(is_root, xp.log(value), params), xp.where(is_root, slope, 1), bend

    def unravel(self, flat: Any) -> CountRegression:
        return unravel(self.template, flat)

    def model(self, params: Array) -> CountRegression:
        return self.unravel(self.leaves(params)[0])

    def pull_back(self, params: Array, loglik: Quadratic, held_curvature: Array) -> Quadratic:
        """The negative of an expansion in the leaves, as one in the coordinates."""
        _, slope, bend = self.leaves(params)
        slope = jnp.where(self.is_held, 0, slope)
        diagonal = jnp.where(self.is_held, held_curvature, -loglik.gradient * bend)
        hessian = jnp.diag(diagonal) - slope[:, None] * loglik.hessian * slope
        return Quadratic(-loglik.value, -loglik.gradient * slope, hessian)


def without_idle(coordinates: Coordinates, params: np.ndarray, total: Quadratic) -> Quadratic:
    """With no slope in the idle coordinates, which would otherwise wander."""
    if not coordinates.dependents or not (is_idle := coordinates.is_idle(params)).any():
        return total
    own = IDLE_CURVATURE * np.eye(params.shape[1])
    hessian = np.where(is_idle[..., None] | is_idle[:, None], own, total.hessian)
    return Quadratic(total.value, np.where(is_idle, 0, total.gradient), hessian)
