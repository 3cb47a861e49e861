"""Estimates, standard errors and intervals, under their names."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from jaxmix.analysis import groups
from jaxmix.analysis.fitted import Fitted


def coefficients(fitted: Fitted, part: str) -> pd.Series:
    """NaN where a column is aliased, and ±inf where the likelihood rises for ever."""
    return pd.Series(
        fitted.estimate.parts[part].estimate, fitted.specification.names(part), name="estimate"
    )


def covariance(fitted: Fitted, part: str) -> pd.DataFrame:
    names = fitted.specification.names(part)
    return pd.DataFrame(fitted.estimate.parts[part].covariance, names, names)


def standard_errors(fitted: Fitted, part: str) -> pd.Series:
    variances = np.diagonal(fitted.estimate.parts[part].covariance)
    return pd.Series(np.sqrt(variances), fitted.specification.names(part), name="se")


def wald_intervals(fitted: Fitted, part: str, level: float) -> pd.DataFrame:
    centre = coefficients(fitted, part)
    margin = normal_quantile(level) * standard_errors(fitted, part)
    return pd.DataFrame({"lower": centre - margin, "upper": centre + margin})


def coefficient_table(fitted: Fitted, part: str) -> pd.DataFrame:
    """Estimates with their Wald tests and 95 % intervals."""
    table = pd.concat([coefficients(fitted, part), standard_errors(fitted, part)], axis=1)
    table["z"] = table["estimate"] / table["se"]
    table["p_value"] = [math.erfc(abs(z) / math.sqrt(2)) for z in table["z"]]
    return table.join(wald_intervals(fitted, part, 0.95))


def dispersion(fitted: Fitted) -> float | None:
    """The dispersion, if there is one that all rows share."""
    if "dispersion" not in fitted.estimate.parts or not fitted.specification.is_shared(
        "dispersion"
    ):
        return None
    return math.exp(fitted.estimate.parts["dispersion"].estimate[0])


def variance_intervals(fitted: Fitted, level: float) -> pd.DataFrame:
    """The SDs, correlations, shared dispersion and shapes, with intervals that respect their bounds."""
    z = normal_quantile(level)
    rows: dict[str, tuple] = {
        spread.name: (spread.estimate, *spread.interval(z)) for spread in groups.spreads(fitted)
    }
    if (shared := dispersion(fitted)) == 0:
        rows["dispersion"] = 0, 0, z * z * fitted.estimate.parts["dispersion"].root_variance
    elif shared is not None:
        with np.errstate(over="ignore"):
            rows["dispersion"] = (
                shared,
                *np.exp(wald_intervals(fitted, "dispersion", level).iloc[0]),
            )
    for name, shape in fitted.specification.family.shapes.items():
        free = coefficients(fitted, name).iloc[0], *wald_intervals(fitted, name, level).iloc[0]
        rows[name] = tuple(shape.constrain(np.array(free)))
    return pd.DataFrame(
        list(rows.values()), list(rows), ["estimate", "lower", "upper"], dtype=float
    )


def normal_quantile(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1, such as 0.95, but got {level}.")
    return NormalDist().inv_cdf((1 + level) / 2)
