"""Hessians from gradients, for a batch of sets."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from jaxmix.estimate.objectives.base import Params

type Hessians = Float[np.ndarray, "sets n n"]
DIFFERENCE = 1e-6  # the step over which the exact gradient is differenced
# A row with more information than this, as from a Poisson count this large, leaves rounding error in
# the gradient that swamps so short a step. Two longer ones then take its place.
NOISY_INFORMATION, CENTRAL_DIFFERENCE = 1e5, 3e-4


def differenced(
    gradient_at: Callable[[Params], Params],
    params: Params,
    gradient: Params,
    wanted: Bool[np.ndarray, " n"],
    known: Hessians,
    is_noisy: bool,
) -> Hessians:
    """`known`, with the rows and columns of the wanted coordinates filled in."""

    if not wanted.any():
        return known

    def slopes(size: float) -> Hessians:
        moved = [gradient_at(params + step) for step in size * np.eye(len(wanted))[wanted]]
        return (np.stack(moved, axis=1) - gradient[:, None]) / size

    sizes = (CENTRAL_DIFFERENCE, -CENTRAL_DIFFERENCE) if is_noisy else (DIFFERENCE,)
    rows = np.mean([slopes(size) for size in sizes], axis=0)
    rows[..., wanted] = (rows[..., wanted] + rows[..., wanted].mT) / 2
    hessian = known.copy()
    hessian[:, wanted], hessian[..., wanted] = rows, rows.mT
    return hessian


def made_convex(
    hessian: Hessians, params: Params, gradient: Params, is_sd: Bool[np.ndarray, " n"]
) -> Hessians:
    """A positive definite stand-in for each Hessian."""
    # Above an SD's estimate the likelihood flattens, and Newton's step overshoots. This term makes
    # it Fisher scoring, which does not.
    too_large = is_sd & (gradient * params > 0)
    scoring = 3 * gradient * too_large / np.where(too_large, params, 1)
    values, vectors = np.linalg.eigh(
        np.nan_to_num((hessian + hessian.mT) / 2 + scoring[..., None] * np.eye(len(is_sd)))
    )
    return (vectors * abs(values)[..., None, :]) @ vectors.mT


def bfgs_update(hessian: Hessians, step: Params, change: Params) -> Hessians:
    """It is skipped where the curvature along the step is not positive."""
    step, change = step[..., None], change[..., None]
    with np.errstate(all="ignore"):
        expected = hessian @ step
        updated = (
            hessian
            + change @ change.mT / (change.mT @ step)
            - expected @ expected.mT / (expected.mT @ step)
        )
        return np.where((change.mT @ step > 0) & (expected.mT @ step > 0), updated, hessian)
