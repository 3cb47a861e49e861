"""Likelihood-ratio tests of a smaller model in every response, referred to an F law."""

__lazy_modules__ = ["scipy.stats"]

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import chdtrc, fdtrc
from scipy.stats import false_discovery_control

from jaxmix.estimate.many import Counts, Estimates, ManyEstimator
from jaxmix.estimate.search.highest import CLEARLY
from jaxmix.estimate.search.loop import Status
from jaxmix.estimate.warm_start import WarmStart
from jaxmix.many.adjusted import needs_adjusting
from jaxmix.many.fitted import FittedMany
from jaxmix.many.moderation import Moderated
from jaxmix.many.skewness import bartlett_factor

type PValues = Float[np.ndarray, " responses"]


class Hypothesis(NamedTuple):
    larger: ManyEstimator  # the fitted model, less any interactions of the tested term
    null: ManyEstimator
    tested: Bool[np.ndarray, " columns"]  # the larger's that the null lacks, none of them aliased

    @property
    def df(self) -> int:
        return self.larger.basis.rank - self.null.basis.rank


class Outcome(NamedTuple):
    coef: Float[np.ndarray, "responses tested"]  # in the larger model
    p_value: PValues
    was_below: Bool[np.ndarray, " responses"]  # whether its first fit ended below the null's


def run_test(fitted: FittedMany, hypothesis: Hypothesis, moderated: Moderated | None) -> Outcome:
    """For this host's responses. Without `moderated`, each keeps its own variances, if it has any."""
    larger, found = hypothesis.larger, fitted.estimates
    if larger is not fitted.estimator:
        found = fitted.map_again(larger.estimate)
    if larger.design.terms:
        return _with_groups(fitted, hypothesis, found)
    dispersion, df = moderated or (found.dispersion, None)
    gain = fitted.map_again(lambda counts, own: _gain_at(hypothesis, counts, own), dispersion)
    if needs_adjusting(larger):
        gain /= bartlett_factor(larger, hypothesis.null, dispersion, found.mean_count)
    p_value = _tail(2 * gain, hypothesis.df, df)
    return Outcome(found.coef[:, hypothesis.tested], p_value, np.zeros(len(gain), bool))


def _gain_at(hypothesis: Hypothesis, counts: Counts, dispersion: np.ndarray) -> np.ndarray:
    """In log-likelihood, with the dispersions held."""
    larger, null, _ = hypothesis
    of_null = null.maximize_at(counts, dispersion)
    gain = of_null.value - larger.maximize_at(counts, dispersion).value
    if (is_below := gain < -CLEARLY).any():
        start = larger.carried_from(null, of_null.params)
        again = larger.maximize_at(counts, np.where(is_below, dispersion, np.nan), start)
        gain = np.where(is_below, of_null.value - again.value, gain)
    return gain


def _with_groups(fitted: FittedMany, hypothesis: Hypothesis, found: Estimates) -> Outcome:
    larger, null, tested = hypothesis

    def of_batch(counts: Counts, loglik: np.ndarray, coef: np.ndarray, sd: np.ndarray) -> tuple:
        of_null = null.estimate(counts).loglik
        was_below = loglik < of_null - CLEARLY
        for i in np.flatnonzero(was_below):
            smaller, design = null.alone(counts[i])
            again, _ = larger.alone(counts[i], WarmStart(smaller.model, design))
            loglik[i] = again.loglik if again.status is Status.CONVERGED else np.nan
            coef[i], sd[i] = again.parts["mean"].estimate, again.groups[0].covariance.sd[0]
        return loglik - of_null, coef[:, tested], sd == 0, was_below

    gain, coef, is_pooled, was_below = fitted.map_again(
        of_batch, found.loglik, found.coef, found.group_sd
    )
    return Outcome(coef, _grouped_tail(hypothesis, 2 * gain, found.nobs, is_pooled), was_below)


def _grouped_tail(
    hypothesis: Hypothesis, statistic: np.ndarray, nobs: np.ndarray, is_pooled: np.ndarray
) -> PValues:
    """The ratio is read as in a normal model.

    There, with N independent units, it is N log(1 + qF / df). The units are the groups for columns
    that vary mostly between them, and otherwise the contrasts within groups.
    """
    larger, null, tested = hypothesis
    exposed = larger.design.weight > 0
    codes = np.unique(larger.design.terms[0].codes[exposed], return_inverse=True)[1]
    sizes = np.bincount(codes)

    def within(columns: np.ndarray) -> np.ndarray:
        means = np.array([np.bincount(codes, x) / sizes for x in columns])
        return columns - means[:, codes]

    every, others = (x.orthonormal[:, exposed] for x in (larger, null))
    own = larger.design.predictors["mean"].columns[tested][:, exposed]
    own = own - own @ others.T @ others / len(codes)
    varying = np.linalg.matrix_rank(within(every), tol=1e-6 * np.sqrt(len(codes)))
    is_within = (np.sum(within(own) ** 2, axis=1) > np.sum(own**2, axis=1) / 2).all()
    if is_within and not larger.family.has_dispersion:
        return _tail(statistic, hypothesis.df, None)
    units = nobs - len(sizes) if is_within else np.full(len(statistic), len(sizes))
    df = units - (varying if is_within else larger.basis.rank - varying)
    if is_within:
        # At an SD of 0 the groups take nothing, and every row is a unit.
        units = np.where(is_pooled, nobs, units)
        df = np.where(is_pooled, nobs - larger.basis.rank, df)
    df = np.where(df > 0, df, np.nan)
    with np.errstate(over="ignore"):
        return _tail(df * np.expm1(statistic / np.maximum(units, 1)), hypothesis.df, df)


def _tail(statistic: np.ndarray, q: int, df: np.ndarray | None) -> PValues:
    """NaN where the larger model is the less likely by more than rounding: one fit is no maximum."""
    statistic = np.where(statistic < -2 * CLEARLY, np.nan, np.maximum(statistic, 0))
    return chdtrc(q, statistic) if df is None else fdtrc(q, df, statistic / q)


def false_discovery_rates(p_values: PValues) -> PValues:
    """Benjamini and Hochberg's, among the responses that have a p-value."""
    rates, known = p_values.copy(), ~np.isnan(p_values)
    rates[known] = false_discovery_control(p_values[known])
    return rates
