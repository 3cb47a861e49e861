"""A test for each pair of fits, of the kind that is valid for it."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jaxmix.analysis.comparison.bootstrap import simulated_gains
from jaxmix.analysis.comparison.nesting import variances_at_zero
from jaxmix.analysis.comparison.refits import for_bootstrap
from jaxmix.analysis.fitted import Fitted

COLUMNS = "null", "alternative", "test", "statistic", "df", "p_value"


def pairwise_tests(fits: dict[str, Fitted], draws: int, seed: int) -> pd.DataFrame:
    """The statistic is twice the alternative's gain in log-likelihood."""
    rng = np.random.default_rng(seed)
    rows = [
        row for pair in itertools.combinations(fits, 2) for row in _test(fits, *pair, draws, rng)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _test(
    fits: dict[str, Fitted], a: str, b: str, draws: int, rng: np.random.Generator
) -> Iterator[tuple]:
    def gain(null: str, other: str) -> float:
        return fits[other].estimate.loglik - fits[null].estimate.loglik

    for small, large in ((a, b), (b, a)):
        if (at_zero := variances_at_zero(fits[small], fits[large])) is not None:
            statistic = max(2 * gain(small, large), 0)  # a refit has left only rounding below 0
            df = fits[large].parameters - fits[small].parameters
            name = "likelihood ratio" + (", on a boundary" if at_zero else "")
            yield small, large, name, statistic, df, _chi_square_tail(statistic, df, at_zero)
            return
    # Neither is the natural null, so each is tried as one: the data may reject both, or neither.
    rough = dict(zip((a, b), for_bootstrap(fits[a], fits[b]), strict=True))
    for null, other in ((a, b), (b, a)):
        gains = simulated_gains(rough[null], rough[other], draws, rng)
        observed = rough[other].estimate.loglik - rough[null].estimate.loglik
        p_value = (1 + np.sum(gains >= observed - 1e-3)) / (1 + len(gains))
        yield null, other, f"bootstrap, {len(gains)} draws", 2 * gain(null, other), np.nan, p_value


def _chi_square_tail(statistic: float, df: int, at_zero: int) -> float:
    """With a variance at 0 the law is an even mix of χ² on df - 1 and df (Self and Liang 1987).

    With several, that mix is an upper bound on the p-value (Kodde and Palm 1986).
    """
    if statistic < 1e-5:  # below the error of the log-likelihoods
        return 1.0
    fewer = chdtrc(df - 1, statistic) if df > 1 else 0
    return (fewer + chdtrc(df, statistic)) / 2 if at_zero else chdtrc(df, statistic)
