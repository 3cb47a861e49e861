"""Intervals for each row's expected count, and for the count itself."""

from typing import Any

import numpy as np
import pandas as pd

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.groups import matrix
from jaxmix.analysis.inference import normal_quantile
from jaxmix.analysis.prediction import CERTAIN, Predicted, predict
from jaxmix.formula.frames import read_columns
from jaxmix.laws.quantile import quantile
from jaxmix.messages import suggestion

DIFFERENCE = 1e-6  # the step for the log mean's slopes in the predictors


def prediction_intervals(
    fitted: Fitted, data: Any, of: str, level: float, groups: str
) -> pd.DataFrame:
    if of not in ("count", "mean"):
        raise ValueError(f"`of` cannot be `{of}`. {suggestion(str(of), ('count', 'mean'))}")
    z, predicted = normal_quantile(level), predict(fitted, data, groups)
    mean = predicted.mean
    ends: Any
    with np.errstate(all="ignore"):
        if of == "count":
            ends = [
                quantile(predicted.law, np.full(len(mean), (1 + side * level) / 2))
                for side in (-1, 1)
            ]
        else:
            ends = mean * np.exp(np.array([[-z], [z]]) * _log_mean_error(fitted, predicted))
            # Wald's interval does not exist where an infinite coefficient has sent the mean to 0.
            if fitted.digest.separated_rows:
                ends = np.where(predicted.linear["mean"] < -CERTAIN, [[0.0], [np.nan]], ends)
    lower, upper = predicted.to_given_rows(np.where(mean == 0, 0, ends))
    rows = fitted.source.labels if data is None else read_columns(data, [])
    return pd.DataFrame({"lower": lower, "upper": upper}, rows.index)


def _log_mean_error(fitted: Fitted, predicted: Predicted) -> np.ndarray:
    """By the delta method, over all the parameters and the fitted group effects."""
    estimate, rows, log_mean = fitted.estimate, predicted.rows, np.log(predicted.mean)

    def slope(**moved: Any) -> np.ndarray:
        return (np.log(predicted._replace(**moved).mean) - log_mean) / DIFFERENCE

    slopes = {
        part: slope(linear=predicted.linear | {part: x + DIFFERENCE})
        for part, x in predicted.linear.items()
    }
    errors = sum(
        estimate.parts[part].errors @ x.columns * slopes[part]
        for part, x in rows.predictors.items()
    )
    own_variance = np.zeros(len(log_mean))
    if rows.groups:
        # An error in the coefficients moves the fitted effects the other way.
        responses, covariances = fitted.digest.effect_responses, fitted.digest.effect_covariances
        by_variance = slope(variance=predicted.variance + DIFFERENCE)
        for (codes, z), group, response, covariance in zip(
            rows.groups, estimate.groups, responses, covariances, strict=True
        ):
            seen, loadings = codes >= 0, z.T @ matrix(group)
            errors += (
                np.einsum("re,rek->kr", loadings, response[codes * seen]) * slopes["mean"] * seen
            )
            errors += (
                2 * np.einsum("ar,kae,re->kr", z, group.errors, loadings) * by_variance * ~seen
            )
            own_variance += np.einsum("ar,rab,br->r", z, covariance[codes * seen], z) * seen
    return np.sqrt(np.sum(errors**2, axis=0) + own_variance * slopes["mean"] ** 2)
