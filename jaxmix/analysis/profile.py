"""Profile-likelihood intervals for the coefficients of the mean."""

__lazy_modules__ = ["scipy.optimize"]

import functools
import math

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from jaxmix.analysis.diagnosis import require_maximum
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.inference import coefficient_table, normal_quantile
from jaxmix.estimate.search.loop import Status
from jaxmix.messages import ConvergenceWarning, warn
from jaxmix.model.design import Predictor
from jaxmix.progress import progress

DOUBLINGS = 7  # an end that is further out than 2⁷ times Wald's counts as infinite
TOLERANCE = 1e-5  # in standard errors


class _RefitFailed(Exception):
    pass


def profile_intervals(fitted: Fitted, level: float) -> pd.DataFrame:
    require_maximum(fitted, "profiled")
    if fitted.estimate.is_restricted:
        raise ValueError(
            "REML integrates the coefficients out, so its likelihood has no profile in them. "
            "Use `method='wald'`, or fit with `reml=False`."
        )
    z, table = normal_quantile(level), coefficient_table(fitted, "mean")
    ends = np.full((len(table), 2), np.nan)
    for j in progress(np.flatnonzero(np.isfinite(table["estimate"])).tolist(), "Profiling"):
        centre, error = table["estimate"].iloc[j], table["se"].iloc[j]
        for column, step in enumerate((-error, error)):
            try:
                ends[j, column] = centre + step * _reach(fitted, j, centre, step, z)
            except _RefitFailed:
                warn(
                    f"A refit for `{table.index[j]}` did not converge, "
                    "so that end of its interval is NaN.",
                    ConvergenceWarning,
                )
    return pd.DataFrame(ends, table.index, ["lower", "upper"])


def _reach(fitted: Fitted, j: int, centre: float, step: float, z: float) -> float:
    """How many steps out the root of twice the drop in log-likelihood reaches z."""

    @functools.cache
    def excess(steps: float) -> float:
        drop = (
            fitted.estimate.loglik - _loglik_with(fitted, j, centre + steps * step) if steps else 0
        )
        return math.sqrt(2 * max(drop, 0)) - z

    near = 0.0
    for far in z * 2.0 ** np.arange(DOUBLINGS + 1):
        if excess(far) > 0:
            return brentq(excess, near, far, xtol=TOLERANCE)
        near = far
    return math.inf


def _loglik_with(fitted: Fitted, j: int, value: float) -> float:
    """The maximum with coefficient j held at this value, by moving its column into the offset."""
    design, basis = fitted.design, fitted.estimate.parts["mean"].basis
    columns, offset = design.predictors["mean"]
    # An aliased column must go too, or it would take the place of the held one.
    kept = (np.arange(len(columns)) != j) & ~basis.aliased
    held = Predictor(columns * kept[:, None], offset + value * columns[j])
    refit = fitted.refit(design._replace(predictors=design.predictors | {"mean": held}))
    if refit.status is not Status.CONVERGED:
        raise _RefitFailed
    return refit.loglik
