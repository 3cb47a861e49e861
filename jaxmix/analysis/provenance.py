"""Whether the rows that are given for a saved fit are those that it was fitted to."""

import itertools

import jax
import numpy as np
from jaxtyping import Float

from jaxmix.effects.terms.base import find_loadings
from jaxmix.estimate.results import Estimate
from jaxmix.estimate.search.loop import Status
from jaxmix.likelihood.conditional import finite
from jaxmix.model.design import Design

SIGNATURE_ERROR = 1e-9  # for each observation: a table saved to ten digits still passes
MODE_ERROR = 1e-3  # of an effect, in about its own SDs


def signature(design: Design) -> Float[np.ndarray, " 2"]:
    """A sum over the rows, in any order, that changes if any value moves from one row to another."""
    parts = [design.predictors[part] for part in sorted(design.predictors)]
    numbers = itertools.chain(
        [design.count],
        *([np.nan_to_num(part.offset, neginf=0), *part.columns] for part in parts),
        *(group.columns for group in design.terms),
    )
    values = itertools.chain((group.codes for group in design.terms), map(np.arcsinh, numbers))
    phase = sum(np.log(np.pi + i) * column for i, column in enumerate(values))
    return np.array([np.cos(phase), np.sin(phase)]) @ design.weight


def has_signature(design: Design, known: np.ndarray) -> bool:
    return np.allclose(signature(design), known, rtol=0, atol=SIGNATURE_ERROR * design.weight.sum())


def has_modes(design: Design, estimate: Estimate) -> bool:
    """Whether each fitted effect is the most likely one for its level's rows.

    A file of version 1 has no signature, and this is all that it knows of who was in which group.
    """
    if not design.terms or estimate.status is not Status.CONVERGED:
        return True
    model = estimate.model
    with jax.enable_x64(True):
        linear = finite(model.linear(design.predictors, design.terms, estimate.effects))

        def loglik(linear: dict[str, jax.Array]) -> jax.Array:
            log_prob = model.family.law(linear).log_prob(design.count)
            return (design.weight * log_prob).sum()

        slope = np.asarray(jax.jit(jax.grad(loglik))(linear)["mean"])
    loadings = find_loadings(design.terms, model.group_factors)
    for rows, own, standard in zip(design.terms, loadings, estimate.effects, strict=True):
        for column, effects in zip(own, standard.T, strict=True):
            score = np.bincount(rows.codes, slope * column) - effects
            curvature = 1 + np.bincount(rows.codes, design.weight * (1 + design.count) * column**2)
            if (abs(score) > MODE_ERROR * np.sqrt(curvature)).any():
                return False
    return True
