"""Sandwich covariances, which hold even if the law is wrong, as long as the mean is right."""

from typing import Any

import numpy as np
import pandas as pd

from jaxmix.analysis.diagnosis import require_maximum
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.inference import covariance
from jaxmix.formula.observed import label_codes
from jaxmix.likelihood.independent import row_slopes
from jaxmix.model.padding import with_padding


def robust_covariance(fitted: Fitted, cluster: Any) -> pd.DataFrame:
    """HC0 or, for G clusters, their sums of scores with the factor G / (G - 1)."""
    require_maximum(fitted, "given robust errors")
    design, parts = fitted.design, fitted.estimate.parts
    if fitted.estimate.is_restricted:
        raise ValueError("Robust errors are for fits by maximum likelihood. Leave out `reml=True`.")
    if design.terms:
        raise ValueError(
            "Robust errors are for fits without group effects. Drop the terms, and give `cluster=`."
        )
    found = row_slopes(*with_padding(fitted.estimate.model, design))
    slopes = {part: np.asarray(x)[: len(design.count)] for part, x in found.items()}
    # In the coordinates of the independent errors, the sandwich's bread is the identity.
    scores = sum(
        parts[part].errors @ x.columns * slopes[part] for part, x in design.predictors.items()
    )
    scores = np.where(design.weight > 0, scores, 0)
    if cluster is None:
        meat = (scores * design.weight**2 / np.maximum(design.times, 1)) @ scores.T
    else:
        codes = _cluster_codes(fitted, cluster)
        sums = np.array([np.bincount(codes, score * design.weight) for score in scores])
        meat = sums @ sums.T * sums.shape[1] / (sums.shape[1] - 1)
    # Adding 0 times the usual covariance keeps its names, and its NaN where there is no estimate.
    return 0 * covariance(fitted, "mean") + parts["mean"].errors.T @ meat @ parts["mean"].errors


def _cluster_codes(fitted: Fitted, cluster: Any) -> np.ndarray:
    if not isinstance(cluster, str):
        raise TypeError("`cluster` must be the name of a column of the fitted data.")
    codes = label_codes(fitted.source.data, [cluster], fitted.source.positions)[cluster]
    if codes.min() < 0:
        raise ValueError(f"`{cluster}` is missing in {np.sum(codes < 0)} of the fitted rows.")
    if codes.max() == 0:
        raise ValueError(f"`{cluster}` has only one level, and clustering needs several.")
    return codes
