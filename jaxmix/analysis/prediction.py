"""The law and the expected count of each row."""

from typing import Any

import numpy as np

from jaxmix.analysis.fitted import Fitted
from jaxmix.exceptions import DataWarning, warn
from jaxmix.model.design import Predictors


def linear_predictors(fitted: Fitted, data: Any) -> dict[str, Any]:
    """One value for each row given, or NaN where the fit cannot tell."""
    if data is None:
        predictors, complete = fitted.design.predictors, np.ones(len(fitted.design.count), bool)
    else:
        predictors, complete = fitted.specification.encode(data)
    known = _is_determined(fitted, predictors)
    linear = {}
    for part, (columns, offset) in predictors.items():
        linear[part] = np.full(len(complete), np.nan)
        linear[part][complete] = np.where(
            known, fitted.estimate.model.coef[part] @ columns + offset, np.nan
        )
    return linear


def expected_counts(fitted: Fitted, data: Any) -> np.ndarray:
    linear = linear_predictors(fitted, data)
    return np.where(linear["mean"] == -np.inf, 0, fitted.specification.family.law(linear).mean)


def _is_determined(fitted: Fitted, predictors: Predictors) -> np.ndarray:
    known = np.ones(len(predictors["mean"].offset), bool)
    for part, (columns, offset) in predictors.items():
        known &= fitted.estimate.parts[part].identified.whole.determines(columns) | (
            offset == -np.inf
        )
    if not known.all():
        warn(
            f"The prediction is NaN in {np.sum(~known)} rows, which depend on an aliased coefficient: "
            "no fitted row had their combination of values.",
            DataWarning,
        )
    return known
