"""Quantiles of each row's count when its log mean has a normal error, each by the cheapest sound way."""

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import expit, ndtri

from jaxmix.laws.quantile import quantile
from jaxmix.model.averaged import LARGEST_RATIO, Averaged
from jaxmix.model.blocks import by_blocks
from jaxmix.model.families import Family

LEAST_BLOCK, MOST_BLOCK = 2**8, 2**14  # rows at once
LEAST_TABLES = 4  # if each row needs tables of its probabilities, idle ones cost much
# At low counts and in long tails, a probability turns faster with the log mean than the variance says.
LEAST_PRECISION = 4


def predictive_quantiles(
    family: Family,
    linear: dict[str, Float[np.ndarray, " rows"]],
    sd: Float[np.ndarray, " rows"],
    share: Float[np.ndarray, " rows"],
    dispersion_sd: Float[np.ndarray, " rows"] | None = None,
) -> Float[np.ndarray, " rows"]:
    """The least count that has this share of the probability at or below it."""
    extra_zeros = expit(linear["zero"]) if "zero" in linear else 0
    z = ndtri((share - extra_zeros) / (1 - extra_zeros))  # NaN if those zeros hold the quantile
    log_mean = linear["mean"] + np.nan_to_num(z) * sd
    excess = np.zeros(len(sd))
    if family.has_dispersion:
        excess = np.exp(linear["dispersion"] + (family.power - 2) * log_mean)
    noise = np.exp(-log_mean) + excess  # the law's own relative variance, near the quantile
    ratio = sd * np.sqrt(1 / noise + LEAST_PRECISION)
    # Where the law is too narrow for any rule, the count is as good as lognormal.
    is_narrow = (sd > LARGEST_RATIO * np.sqrt(noise)) & np.isfinite(z)
    found = np.round(np.exp(linear["mean"] - excess / 2 + z * np.sqrt(sd**2 + noise)))

    ratio *= np.maximum(abs(ndtri(share)) / 2, 1)
    laws = Averaged.for_ratio(family, linear, sd, dispersion_sd, ratio)
    # A block costs what its dearest row does.
    order = np.flatnonzero(~is_narrow)[np.argsort(-laws.rule[~is_narrow], kind="stable")]
    if len(order):
        ordered = jax.tree.map(lambda x: x[order], (laws, share))
        least = LEAST_BLOCK if family.max_count == np.inf else LEAST_TABLES
        found[order] = by_blocks(quantile, *ordered, least=least, most=MOST_BLOCK)
    return found
