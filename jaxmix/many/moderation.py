"""Dispersions fit for testing: freed of their bias, and shrunk toward those of similar responses.

A response's variance, as a multiple of the Poisson's at its mean count, is treated as limma treats a
normal variance (Smyth 2004), with a prior whose centre and strength follow the mean.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import digamma, polygamma

from jaxmix.estimate.many import Estimates
from jaxmix.model.families import Family

LEAST_RESPONSES = 30  # with fewer there is no prior
LEAST_WINDOW, WINDOW_SHARE = 200, 0.1  # the responses of similar mean that make each one's prior
LEAST_RATIO = 0.1  # equal counts have no variance at all, which a logarithm would make much of
PRIOR_DFS = np.geomspace(100, 0.1, 200)  # the range of a prior's strength, as a grid


class Moderated(NamedTuple):
    dispersion: Float[np.ndarray, " responses"]
    df: Float[np.ndarray, " responses"]  # with which it is known


def moderate(found: Estimates, family: Family) -> Moderated:
    """NaN for a response that has no fit, or no degrees of freedom of its own or of a prior."""
    if not family.has_dispersion:
        return Moderated(found.dispersion, np.full_like(found.dispersion, np.inf))
    with np.errstate(all="ignore"):
        unit, df = found.mean_count ** (1 - family.power), found.residual_df
        # At 0 the likelihood's curvature tells how far the variance falls short of the Poisson's.
        shortfall = unit / (found.nobs * found.root_variance)
        ratio = 1 + np.where(found.dispersion > 0, found.dispersion / unit, -shortfall)
        # Maximum likelihood divides by the rows, where it should divide by the degrees of freedom.
        ratio = np.maximum(ratio * found.informative / df, LEAST_RATIO)
        df = np.where(df > 0.5, df, 0)
        prior, prior_df = _prior(ratio, df, unit, found.mean_count, np.isfinite(found.loglik))
        pooled = (prior_df * prior + np.where(df > 0, df * ratio, 0)) / (prior_df + df)
        dispersion = np.where(np.isfinite(found.loglik), np.maximum(pooled - 1, 0) * unit, np.nan)
    return Moderated(dispersion, prior_df + df)


def _prior(
    ratio: np.ndarray, df: np.ndarray, unit: np.ndarray, mean: np.ndarray, has_fit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scale and degrees of freedom of an inverse χ² law, by the moments of the logarithm."""
    used = np.flatnonzero(has_fit & (df > 0))
    if len(used) < LEAST_RESPONSES:
        return np.ones_like(ratio), np.zeros_like(ratio)
    used = used[np.lexsort((ratio[used], mean[used]))]
    half, window = df[used] / 2, max(LEAST_WINDOW, int(WINDOW_SHARE * len(used)))

    def running_mean(values: np.ndarray) -> np.ndarray:
        means = pd.Series(values).rolling(window, min_periods=1, center=True).mean()
        # Equal means get equal priors, whatever the order of the responses.
        means = means.groupby(mean[used]).mean()
        return np.interp(mean, means.index, means)

    # What one dispersion for all would give is taken out, so that what is left hardly slopes.
    common = np.log1p(max(np.median(((ratio - 1) * unit)[used]), 0) / unit)
    logs = (np.log(ratio) - common)[used] - digamma(half) + np.log(half)
    centre = running_mean(logs)
    excess = running_mean((logs - centre[used]) ** 2 - polygamma(1, half))
    prior_df = np.interp(excess, polygamma(1, PRIOR_DFS / 2), PRIOR_DFS)
    return np.exp(common + centre + digamma(prior_df / 2)) / (prior_df / 2), prior_df
