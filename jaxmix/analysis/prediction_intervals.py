"""Intervals for each row's expected count, and for the count itself."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.inference import normal_quantile
from jaxmix.analysis.prediction import CERTAIN, Predicted, predict
from jaxmix.analysis.prediction_errors import row_errors
from jaxmix.analysis.predictive_quantiles import predictive_quantiles
from jaxmix.analysis.predictive_spread import predictive_sd
from jaxmix.formula.tables.frames import row_index
from jaxmix.messages import suggestion
from jaxmix.model.families import Zeros

type Ends = Float[np.ndarray, "2 rows"]

DIFFERENCE = 1e-6  # the step for the log mean's slopes in the predictors
MOST_SD = 20.0  # a log mean with more error than this is not known at all


def prediction_intervals(
    fitted: Fitted, data: Any, of: str, level: float, groups: str
) -> pd.DataFrame:
    if of not in ("count", "mean"):
        raise ValueError(f"`of` cannot be `{of}`. {suggestion(str(of), ('count', 'mean'))}")
    z, predicted = normal_quantile(level), predict(fitted, data, groups)
    with np.errstate(all="ignore"):
        ends = (
            _of_mean(fitted, predicted, z) if of == "mean" else _of_count(fitted, predicted, level)
        )
    is_unexposed = predicted.linear["mean"] == -np.inf
    lower, upper = predicted.to_given_rows(np.where(is_unexposed, 0, ends))
    index = fitted.source.index if data is None else row_index(data)
    return pd.DataFrame({"lower": lower, "upper": upper}, index)


def _of_mean(fitted: Fitted, predicted: Predicted, z: float) -> Ends:
    """Wald's on the log scale, by the delta method over all the parameters and the fitted effects."""
    slopes = _slopes(predicted, "linear")
    errors = row_errors(fitted, predicted, slopes)
    changes = sum(x * slopes[part] for part, x in errors.linear.items())
    if errors.variance:
        slopes = _slopes(predicted, "variance")
        changes += sum(x * slopes[part] for part, x in errors.variance.items())
    error = np.sqrt(np.sum(changes**2, axis=0) + errors.effects)
    mean = predicted.mean
    ends = np.where(mean == 0, 0, mean * np.exp(np.array([[-z], [z]]) * error))
    return np.where(_is_at_limit(fitted, predicted), [[0.0], [np.nan]], ends)


def _of_count(fitted: Fitted, predicted: Predicted, level: float) -> Ends:
    """Quantiles of the law, averaged over the error of the log mean.

    A probability is linear in the share of extra zeros, so the error of that share averages out.
    """
    family, errors = predicted.family, row_errors(fitted, predicted, {"mean": 1})
    if family.zeros.truncates and family.has_dispersion:
        # A truncated law trades its mean against its dispersion, and only the net error counts.
        slopes = _slopes(predicted._replace(variance={"mean": np.zeros(predicted.size)}), "linear")
        trade = np.nan_to_num(slopes["dispersion"] / slopes["mean"], posinf=0, neginf=0)
        errors.linear["mean"] += trade * errors.linear["dispersion"]
    sd = predictive_sd(fitted, predicted, errors, level)
    is_known = np.isfinite(predicted.linear["mean"])
    is_bounded = is_known & (sd < MOST_SD) & ~_is_at_limit(fitted, predicted)
    ends = np.where(is_known, [[int(family.zeros is Zeros.TRUNCATED)], [np.inf]], np.nan)
    linear, sd, dispersion_sd = jax.tree.map(
        lambda x: np.tile(x[is_bounded], 2), (predicted.centre, sd, predicted.dispersion_sd)
    )
    shares = np.repeat([(1 - level) / 2, (1 + level) / 2], is_bounded.sum())
    ends[:, is_bounded] = predictive_quantiles(family, linear, sd, shares, dispersion_sd).reshape(
        2, -1
    )
    return ends


def _slopes(predicted: Predicted, field: str) -> dict[str, Float[np.ndarray, " rows"]]:
    """Of the log of the expected count, in each part's `"linear"` predictor or its `"variance"`."""
    log_mean, values = np.log(predicted.mean), getattr(predicted, field)
    moved = {part: {field: values | {part: x + DIFFERENCE}} for part, x in values.items()}
    return {
        part: (np.log(predicted._replace(**x).mean) - log_mean) / DIFFERENCE
        for part, x in moved.items()
    }


def _is_at_limit(fitted: Fitted, predicted: Predicted) -> Bool[np.ndarray, " rows"]:
    """Where an infinite coefficient leaves only the least count. It has no standard error."""
    is_at_limit = (predicted.linear["mean"] < -CERTAIN) & bool(fitted.digest.separated_rows)
    if (zero := fitted.estimate.parts.get("zero")) and np.isinf(zero.estimate).any():
        is_at_limit |= predicted.linear["zero"] > CERTAIN
    return is_at_limit
