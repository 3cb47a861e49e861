"""Estimates, standard errors and intervals, under their names."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from jaxmix.analysis.fitted import Fitted


def coefficients(fitted: Fitted, part: str) -> pd.Series:
    """NaN where a column is aliased, and ±inf where the likelihood rises for ever."""
    identified = fitted.estimate.identified[part]
    values = np.where(identified.undetermined, np.nan, fitted.estimate.model.coef[part])
    values = np.where(identified.direction == 0, values, np.copysign(np.inf, identified.direction))
    return pd.Series(values, fitted.specification.names(part), name="estimate")


def covariance(fitted: Fitted, part: str) -> pd.DataFrame:
    unknown = fitted.estimate.identified[part].undetermined
    names = fitted.specification.names(part)
    values = np.where(unknown[:, None] | unknown, np.nan, fitted.estimate.covariance[part])
    return pd.DataFrame(values, names, names)


def standard_errors(fitted: Fitted, part: str) -> pd.Series:
    table = covariance(fitted, part)
    return pd.Series(np.sqrt(np.diagonal(table)), table.index, name="se")


def wald_intervals(fitted: Fitted, part: str, level: float) -> pd.DataFrame:
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1, such as 0.95, but got {level}.")
    centre = coefficients(fitted, part)
    margin = NormalDist().inv_cdf((1 + level) / 2) * standard_errors(fitted, part)
    return pd.DataFrame({"lower": centre - margin, "upper": centre + margin})


def coefficient_table(fitted: Fitted, part: str) -> pd.DataFrame:
    """Estimates with their Wald tests and 95 % intervals."""
    table = pd.concat([coefficients(fitted, part), standard_errors(fitted, part)], axis=1)
    table["z"] = table["estimate"] / table["se"]
    table["p_value"] = [math.erfc(abs(z) / math.sqrt(2)) for z in table["z"]]
    return table.join(wald_intervals(fitted, part, 0.95))


def dispersion(fitted: Fitted) -> float | None:
    if not fitted.specification.family.has_dispersion:
        return None
    estimate = fitted.estimate
    return 0.0 if estimate.dispersion_is_zero else math.exp(estimate.model.coef["dispersion"][0])
