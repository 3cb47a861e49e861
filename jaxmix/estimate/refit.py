"""The maxima for many sets of counts on one design, by Newton's steps under `vmap`."""

import functools

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.grouped_objective import DIFFERENCE, bfgs_update, made_convex
from jaxmix.estimate.identify import identify
from jaxmix.estimate.loop import NEWTON, advance, initial_state
from jaxmix.estimate.prepare import Prepared, prepare
from jaxmix.likelihood import independent, marginal
from jaxmix.likelihood.elimination import Effects
from jaxmix.likelihood.independent import Quadratic
from jaxmix.likelihood.quadrature import Rule, gauss_hermite
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression

MAX_STEPS, FRESH_EVERY = 60, 12  # the Hessians are differenced this often, and updated in between
TOLERANCE = 1e-4  # on the decrement: the log-likelihood is then good to half of it
LEAST_ROOT = 0.2  # a root or an SD that starts on its boundary could never leave it


class Refitter:
    """It starts every search from `model`, which must have been fitted to similar counts."""

    def __init__(self, model: CountRegression, design: Design, nodes: int | None) -> None:
        # Which rows inform which part must not depend on the counts, so take them all to be 2.
        identified = identify(model.family, design._replace(count=np.full_like(design.count, 2)))
        prepared = prepare(model.family, design, identified, padded=False)
        self._design, self._coordinates = prepared.design, prepared.coordinates
        transforms = {part: known.basis.transform for part, known in identified.items()}
        self._start = _locate(model, prepared, transforms)
        self._rule = gauss_hermite(nodes, design.groups[0].shape[1]) if nodes else None

    def maxima(self, counts: Float[np.ndarray, "sets rows"]) -> Float[np.ndarray, " sets"]:
        """Each set's log-likelihood, or NaN where the search did not settle."""
        sets, size, coordinates = len(counts), len(self._start), self._coordinates
        params, effects = (
            np.tile(self._start, (sets, 1)),
            tuple(np.zeros((sets, *g.shape)) for g in self._design.groups),
        )
        evaluate = functools.partial(
            _evaluate, self._design, coordinates, self._rule, jax.device_put(counts)
        )
        state, found = (
            jax.vmap(functools.partial(initial_state, NEWTON))(params),
            np.full(sets, np.nan),
        )
        best, last = np.full(sets, np.inf), None
        for step in range(MAX_STEPS):
            value, gradient, reached = jax.device_get(evaluate(effects, params))
            is_finite = np.isfinite(gradient).all(axis=1)
            effects = tuple(
                np.where(is_finite[:, None, None], new, old)
                for new, old in zip(reached, effects, strict=True)
            )
            if last is None or step % FRESH_EVERY == 0:
                moved = np.stack(
                    [evaluate(effects, params + h)[1] for h in DIFFERENCE * np.eye(size)], axis=1
                )
                hessian = made_convex(
                    (moved - gradient[:, None]) / DIFFERENCE, params, gradient, coordinates.is_sd
                )
            else:
                hessian = bfgs_update(hessian, params - last[0], gradient - last[1])
            last = params, gradient
            point, params, state = _advance(
                state, params, Quadratic(value, gradient, hessian), coordinates, counts.shape[1]
            )
            params, best = np.asarray(params), np.fmin(best, value)
            settled = (np.asarray(point.decrement) < TOLERANCE) & (value < best + TOLERANCE)
            found = np.where(settled, -best, found)
            if not np.isnan(found).any():
                break
        return found


def _locate(
    model: CountRegression, prepared: Prepared, transforms: dict[str, np.ndarray]
) -> np.ndarray:
    """The model's coordinates, moved off any boundary."""
    coordinates = prepared.coordinates
    params, places = np.zeros(len(coordinates.unit)), coordinates.places
    for part, at in places.coef.items():
        columns = transforms[part]
        params[at] = np.linalg.lstsq(columns, model.coef[part])[0]
    is_root = coordinates.unit > 0
    params[is_root] = np.maximum(
        np.arcsinh(np.sqrt(np.exp(params[is_root]) / coordinates.unit[is_root])), LEAST_ROOT
    )
    for factor, at, transform in zip(
        model.group_factors, places.group_factors, prepared.group_transforms, strict=True
    ):
        root = np.linalg.solve(transform, factor.placement @ factor.entries)
        root = np.linalg.cholesky(root @ root.T + (LEAST_ROOT / 2) ** 2 * np.eye(len(root)))
        params[at.entries] = factor.from_matrix(root, factor.blocks).entries
    return params


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, None, 0, 0, 0))
def _evaluate(
    design: Design,
    coordinates: Coordinates,
    rule: Rule | None,
    count: Array,
    start: Effects,
    params: Array,
) -> tuple[Array, Array, Effects]:
    def loss(params: Array) -> tuple[Array, Effects]:
        model, own = coordinates.model(params), design._replace(count=count)
        if not design.groups:
            return -independent.log_likelihood(model, own), ()
        loglik, posterior = marginal.integrate(model, own, start, rule)
        return -loglik, posterior.effects

    (value, effects), gradient = jax.value_and_grad(loss, has_aux=True)(params)
    return value, gradient, effects


_advance = jax.jit(
    jax.vmap(functools.partial(advance, NEWTON, function=None), (0, 0, 0, None, None))
)
