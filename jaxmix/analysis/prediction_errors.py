"""The error of each row's predictors, from that of the parameters and of the fitted group effects."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmix.analysis.effect_errors import EffectErrors
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction import Predicted


class RowErrors(NamedTuple):
    """To first order. The first two are changes with each of the estimate's independent errors."""

    linear: dict[str, Float[np.ndarray, "errors #rows"]]
    variance: dict[str, Float[np.ndarray, "errors rows"]]  # of the variance that new groups add
    effects: Float[
        np.ndarray, " rows"
    ]  # the variance from the fitted effects, given the parameters


def row_errors(fitted: Fitted, predicted: Predicted, slopes: dict[str, Any]) -> RowErrors:
    """`effects` is the variance of the sum of the predictors, each times its slope."""
    estimate, rows = fitted.estimate, predicted.rows
    linear = {part: estimate.parts[part].errors @ x.columns for part, x in rows.predictors.items()}
    d_variance: dict[str, np.ndarray] = {}
    for term, group in zip(rows.terms, estimate.groups, strict=False):
        if (term.codes < 0).any():
            d_covariance, z = 2 * group.errors @ group.covariance.matrix.T, term.columns
            added = np.einsum("ar,kab,br->kr", z, d_covariance, z) * (term.codes < 0)
            d_variance[term.part] = d_variance.get(term.part, 0) + added
    if not any((term.codes >= 0).any() for term in rows.terms):
        return RowErrors(linear, d_variance, np.zeros(predicted.size))

    joint = fitted.digest.effect_errors
    if joint is None and fitted.rows:
        joint = EffectErrors.of(estimate, fitted.design)
    if joint:
        moves = joint.moves
    else:
        pairs = zip(estimate.groups, fitted.digest.effect_responses, strict=True)
        moves = tuple(group.covariance.matrix @ response for group, response in pairs)
    for term, move in zip(rows.seen, moves, strict=True):
        linear[term.part] = linear[term.part] + term.to_rows(list(term.columns), move).T
    seen = [(term.codes, (term.columns * slopes.get(term.part, 0)).T) for term in rows.seen]
    return RowErrors(linear, d_variance, _effect_variances(fitted, joint, seen))


def _effect_variances(
    fitted: Fitted, joint: EffectErrors | None, seen: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """`seen` has each grouping's codes and columns, which are 0 where the level is new."""
    if joint:
        pairs = zip(seen, fitted.estimate.model.group_factors, strict=True)
        return joint.variances([(codes, z @ own.matrix) for (codes, z), own in pairs])
    if np.sum([z.any(axis=1) for _, z in seen], axis=0).max() > 1:
        raise ValueError(
            "This interval needs the covariance between the effects of different groupings, which a "
            "file of version 1 does not hold. Pass the fitted data: `jm.load(path, data=data)`."
        )
    blocks = zip(seen, fitted.digest.effect_covariances, strict=True)
    return np.sum([np.einsum("ra,rab,rb->r", z, x[codes], z) for (codes, z), x in blocks], axis=0)
