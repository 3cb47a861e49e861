"""How far a new count's log mean must be spread, to allow for all that was estimated.

In a normal model the exact interval is Student's. It amounts to multiplying the variance of maximum
likelihood by (t / z)² n / (n - p). Here each source of variance, the rows' own and each grouping's,
gets that factor with its own n and p. With several sources that errs on the wide side (Banerjee 1961).
"""

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri, stdtrit

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction import Predicted
from jaxmix.analysis.prediction_errors import RowErrors

LEAST_DF = 2  # a dispersion's standard error is too rough to show that there are fewer


def predictive_sd(
    fitted: Fitted, predicted: Predicted, errors: RowErrors, level: float
) -> Float[np.ndarray, " rows"]:
    """It is infinite if no degree of freedom was left for the dispersion."""
    d_mean = errors.linear["mean"]
    # The error that is not yet put down to a grouping, and the rows and coefficients likewise.
    error = np.sum(d_mean**2, axis=0)
    rows, coefficients = fitted.nobs - fitted.digest.separated_rows, _finite_coefficients(fitted)
    if predicted.family.has_dispersion and rows <= coefficients:
        return np.full(len(error), np.inf)
    variance = np.zeros(len(error))
    for i, group in enumerate(fitted.estimate.groups):
        responses = fitted.digest.effect_responses[i].reshape(-1, len(d_mean))
        # In effect, the grouping takes this many of the rows, and the coefficients so many of those.
        taken, used = np.sum(group.standard_effects**2), np.sum(responses**2)
        if not taken or fitted.specification.groups[i].part != "mean":
            continue
        levels = len(group.standard_effects)
        df = max(levels * (1 - used / taken), 1)
        own = np.minimum(np.sum(responses.T @ responses @ d_mean * d_mean, axis=0), error)
        error, rows, coefficients = error - own, rows - taken, max(coefficients - used, 0)
        for term in predicted.rows.terms[i : i + 1]:
            own += sum(a * a for a in term.loadings(group.covariance.matrix)) * (term.codes < 0)
        variance += own * _student_factor(df, levels - df, level)
    error = error + errors.effects
    if not predicted.family.has_dispersion:
        return np.sqrt(variance + error)
    factor, noise = _dispersion_factor(fitted, predicted, errors, rows, coefficients, level)
    # The law itself brings the row's own noise once.
    return np.sqrt(variance + factor * error + (factor - 1) * noise)


def _dispersion_factor(
    fitted: Fitted,
    predicted: Predicted,
    errors: RowErrors,
    rows: float,
    coefficients: float,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The factor for the rows' own noise, and about what variance that noise has on the log scale."""
    power, part = predicted.family.power, fitted.estimate.parts["dispersion"]
    typical, dispersion = _typical_count(fitted), np.exp(predicted.linear["dispersion"])
    # What the data measure is the whole variance: the dispersion, and the Poisson's share in its units.
    whole = dispersion + (1 + typical) ** (1 - power)
    # Its standard error tells how many rows bear on it, under a zero model or a formula too.
    standard_error = dispersion * np.linalg.norm(errors.linear["dispersion"], axis=0)
    units = np.minimum(2 * (whole / standard_error) ** 2, rows)
    used = coefficients / part.basis.rank
    df = np.maximum(units - used, np.clip(rows - coefficients, 1, LEAST_DF))
    # At a dispersion of 0, the curvature tells how far the variance fell short of the Poisson's.
    shortfall = np.nan_to_num(typical ** (1 - power) / (rows * part.root_variance))
    factor = np.maximum(_student_factor(df, used, level) * (1 - shortfall), 1)
    return factor, np.log1p(whole * (1 + np.exp(predicted.linear["mean"])) ** (power - 2))


def _student_factor(df: np.ndarray | float, used: float, level: float) -> np.ndarray:
    tail = (1 - level) / 2
    # Student's quantile is slow, and rows mostly share their degrees of freedom.
    distinct, at = np.unique(df, return_inverse=True)
    return (stdtrit(distinct, tail)[at] / ndtri(tail)) ** 2 * (1 + used / df)


def _finite_coefficients(fitted: Fitted) -> int:
    """How many the rows determine, once those that an infinite one fits are set aside."""
    part = fitted.estimate.parts["mean"]
    if not fitted.digest.separated_rows:
        return part.basis.rank
    return int(np.linalg.matrix_rank(part.errors * part.basis.column_size))


def _typical_count(fitted: Fitted) -> float:
    """The mean on the scale of the square root, which is the first of the fingerprint's sums."""
    return (fitted.digest.fingerprint[0] / fitted.nobs) ** 2 - 1
