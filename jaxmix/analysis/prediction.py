"""The law and the expected count of each row."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.groups import matrix
from jaxmix.exceptions import DataWarning, suggestion, warn
from jaxmix.formula.specification import GROUP_MEANINGS, NewRows
from jaxmix.laws.base import CountLaw
from jaxmix.model.design import Predictors

CERTAIN = 15.0  # a log mean below minus this, or a zero's logit above it, leaves only zeros
NODES = 96  # for a truncated law's mean over new groups: 1e-8 of it, up to an SD of 3


class _Linear(NamedTuple):
    """One value for each row given, or NaN where the fit cannot tell."""

    parts: dict[str, Any]
    variance: np.ndarray  # of the log mean, from the groups that the fit has not seen
    is_unseen: np.ndarray


def laws(fitted: Fitted, data: Any, groups: str) -> CountLaw:
    linear = _linear(fitted, data, groups)
    if linear.is_unseen.any():
        raise ValueError(
            f"{linear.is_unseen.sum()} rows are in groups that the fit has not seen, and the law "
            "of such a row is not in the family. Use `predict` for its mean, or `groups='zero'`."
        )
    return fitted.specification.family.law(linear.parts)


def expected_counts(fitted: Fitted, data: Any, groups: str) -> np.ndarray:
    (parts, variance, _), family = _linear(fitted, data, groups), fitted.specification.family

    def mean_after(shift: np.ndarray) -> np.ndarray:
        return np.asarray(family.law(parts | {"mean": parts["mean"] + shift}).mean)

    if family.zeros.truncates and np.any(variance > 0):
        nodes, weights = hermegauss(NODES)
        pairs = zip(nodes, weights / weights.sum(), strict=True)
        mean = sum(weight * mean_after(node * np.sqrt(variance)) for node, weight in pairs)
    else:
        mean = mean_after(variance / 2)
    return np.where(parts["mean"] == -np.inf, 0, mean)


def _linear(fitted: Fitted, data: Any, groups: str) -> _Linear:
    if groups not in GROUP_MEANINGS:
        raise ValueError(
            f"`groups` cannot be `{groups}`. {suggestion(str(groups), GROUP_MEANINGS)}"
        )
    rows = (
        NewRows.of(fitted.design, groups)
        if data is None
        else fitted.specification.encode(data, groups)
    )
    coef = fitted.estimate.model.coef
    parts = {
        part: coef[part] @ columns + offset for part, (columns, offset) in rows.predictors.items()
    }
    known = _is_determined(fitted, rows.predictors, parts)
    variance, is_unseen = np.zeros(len(known)), np.zeros(len(known), bool)
    for (codes, columns), group in zip(rows.groups, fitted.estimate.groups, strict=False):
        loadings, unseen = columns.T @ matrix(group), codes < 0
        parts["mean"] += np.sum(loadings * group.standard_effects[codes], axis=1) * ~unseen
        variance += np.sum(loadings**2, axis=1) * unseen
        is_unseen |= unseen

    def to_given_rows(values: np.ndarray) -> np.ndarray:
        given = np.full(len(rows.complete), np.nan)
        given[rows.complete] = np.where(known, values, np.nan)
        return given

    return _Linear(
        {part: to_given_rows(x) for part, x in parts.items()}, to_given_rows(variance), is_unseen
    )


def _is_determined(
    fitted: Fitted, predictors: Predictors, linear: dict[str, np.ndarray]
) -> np.ndarray:
    parts = fitted.estimate.parts
    fixed = {
        part: parts[part].identified.whole.determines(x.columns) for part, x in predictors.items()
    }
    known = functools.reduce(operator.and_, fixed.values()) | (linear["mean"] == -np.inf)
    # Where one part makes the count certain, the others do not matter.
    if parts["mean"].identified.separated.any():
        known |= fixed["mean"] & (linear["mean"] < -CERTAIN)
    if "zero" in parts and np.isinf(parts["zero"].estimate).any():
        known |= fixed["zero"] & (linear["zero"] > CERTAIN)
    if not known.all():
        warn(
            f"The prediction is NaN in {np.sum(~known)} rows, which depend on an aliased coefficient: "
            "no fitted row had their combination of values.",
            DataWarning,
        )
    return known
