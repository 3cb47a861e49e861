"""Whether one model is a special case of another, regular enough for a likelihood-ratio test."""

import numpy as np

from jaxmix.analysis.fitted import Fitted
from jaxmix.effects.terms.grouping import Grouping, same_partition
from jaxmix.estimate.basis import find_basis, triangular_factor
from jaxmix.model.design import Predictor
from jaxmix.model.families import Zeros


def variances_at_zero(small: Fitted, large: Fitted) -> int | None:
    """How many of the large model's variances are 0 in the small one, or None if it is not nested."""
    inner, outer = small.specification.family, large.specification.family
    same_zeros = inner.zeros is outer.zeros or (inner.zeros, outer.zeros) == (
        Zeros.PLAIN,
        Zeros.INFLATED,
    )
    if not (outer.contains(inner) and same_zeros and small.parameters < large.parameters):
        return None
    at_zero = 0
    for part, predictor in large.design.predictors.items():
        if part in small.design.predictors:
            if not _contains(predictor, small.design.predictors[part], small.design.weight):
                return None
        elif large.specification.is_shared(part):
            at_zero += part not in outer.shapes
        else:
            # Its slopes or effects would mean nothing in the small model, and the χ² law then fails.
            return None
    if not all(
        any(_extends(wide, narrow) for wide in large.design.terms) for narrow in small.design.terms
    ):
        return None
    effects = [sum(grouping.shape[1] for grouping in fit.design.terms) for fit in (small, large)]
    return at_zero + effects[1] - effects[0]


def _contains(wide: Predictor, narrow: Predictor, weight: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        gap = np.nan_to_num(narrow.offset - wide.offset)
    return _spans(wide.columns, [*narrow.columns, gap], weight)


def _spans(columns: np.ndarray, others: list[np.ndarray], weight: np.ndarray) -> bool:
    stacked = np.array([np.broadcast_to(x, weight.shape) for x in (*columns, *others)])
    return bool(find_basis(triangular_factor(stacked, weight)).aliased[len(columns) :].all())


def _extends(wide: Grouping, narrow: Grouping) -> bool:
    """Whether the levels match, and each run of correlated effects lies within one of `wide`'s."""
    if wide.part != narrow.part or not same_partition(wide.codes, narrow.codes):
        return False
    ones = np.ones(len(wide.codes))
    return all(
        any(
            _spans(wide.columns[outer], list(narrow.columns[inner]), ones)
            for outer in wide.covariance.runs
        )
        for inner in narrow.covariance.runs
    )
