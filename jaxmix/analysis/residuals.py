"""Randomized-quantile residuals (Dunn and Smyth 1996), and Pearson's."""

from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction import predict
from jaxmix.formula.observed import read_counts
from jaxmix.messages import suggestion

KINDS = "quantile", "pearson"


def residuals(fitted: Fitted, data: Any, kind: str, seed: int) -> np.ndarray:
    if kind not in KINDS:
        raise ValueError(f"`kind` cannot be `{kind}`. {suggestion(str(kind), KINDS)}")
    predicted = predict(fitted, data, "fitted")
    given = fitted.design.count if data is None else read_counts(fitted.specification, data)
    count, law = given[predicted.rows.complete], predicted.law
    # A row with no exposure says nothing of the fit.
    count = np.where(predicted.linear["mean"] == -np.inf, np.nan, count)
    if kind == "pearson":
        gap, sd = count - predicted.mean, np.sqrt(law.variance)
        return predicted.to_given_rows(np.divide(gap, sd, out=np.zeros_like(gap), where=gap != 0))
    # A uniform point on the cdf's step at the count, read from the nearer end so that no tail is lost.
    share = np.random.default_rng(seed).random(len(count))
    log_mass = np.asarray(law.log_prob(count))
    with np.errstate(invalid="ignore"):
        lower = np.logaddexp(law.log_tails(count - 1)[0], log_mass + np.log(share))
        upper = np.logaddexp(law.log_tails(count)[1], log_mass + np.log1p(-share))
    return predicted.to_given_rows(
        np.where(lower < upper, 1, -1) * ndtri_exp(np.minimum(lower, upper))
    )
