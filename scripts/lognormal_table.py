"""Write the table that `jaxmix.numerics.lognormal_table` reads, by the trapezoid rule."""

import math
from pathlib import Path

import numpy as np
from scipy.special import exprel, logsumexp

from jaxmix.numerics import lognormal_table as table
from jaxmix.numerics.piecewise import chebyshev_series

# The trapezoid rule's error is about exp(-π²/step) at the cliff exp(-eᵗ), and
# exp(-2π²/step²) for a normal density of width 1: both are below 1e-20.
STEP, STEP_IN_WIDTHS = 0.2, 0.4
WIDTHS = 11  # a normal density has fallen by exp(-60) here
EXP_SERIES = [1 / math.factorial(n) for n in range(18, 1, -1)]


def log_exp_remainder(t: np.ndarray) -> np.ndarray:
    """log(eᵗ - 1 - t)."""
    capped = np.minimum(t, 50)
    remainder = np.where(abs(t) < 0.5, t**2 * np.polyval(EXP_SERIES, t), np.expm1(capped) - capped)
    return np.log(remainder) + (t - capped)


def normal_rule(low: float, high: float, width: float, variance: float) -> tuple[np.ndarray, ...]:
    """Nodes, and log weights that include the normal density."""
    step = min(STEP, STEP_IN_WIDTHS * width)
    t = step * (np.arange(math.floor(low / step), math.ceil(high / step)) + 0.5)
    return t, math.log(step / math.sqrt(2 * math.pi * variance)) - t**2 / (2 * variance)


def log_ratio_to_laplace(log_w: float, variance: float) -> float:
    """log(D / (½ log(1 + w)))."""
    w, scale, log_rate = math.exp(log_w), math.sqrt(variance), log_w - math.log(variance)
    width = scale / math.sqrt(1 + w)
    if w > 1:
        reach = min(WIDTHS * scale, WIDTHS * math.exp(-log_rate / 2) + 60 * math.exp(-log_rate))
        t, log_weight = normal_rule(-reach, WIDTHS * width, width, variance)
        penalty = -logsumexp(log_weight - np.exp(log_rate + log_exp_remainder(t)))
        return math.log(2 * penalty / math.log1p(w))
    # D is small here, so integrate what the expectation lacks of 1.
    t, log_weight = normal_rule(-WIDTHS * scale, variance + WIDTHS * scale, width, variance)
    log_exponent = np.minimum(log_rate + log_exp_remainder(t), 10)
    lack = math.exp(logsumexp(log_weight + log_exponent + np.log(exprel(-np.exp(log_exponent)))))
    return math.log(-2 * math.log1p(-lack) / math.log1p(w))


def correction(log_w: np.ndarray, variance: float) -> np.ndarray:
    return np.array([log_ratio_to_laplace(one, variance) for one in log_w]) / variance


if __name__ == "__main__":
    series = chebyshev_series(correction, table.LOG_W_AXIS, table.VARIANCE_AXIS)
    order = np.arange(table.DEGREE["float64"] + 1)
    series = series[: len(order), : len(order)]
    series[order[:, None] + order > order[-1]] = 0
    # Without their digits of rounding noise, the coefficients compress to a quarter.
    quantum = 2.0**-58
    path = Path(table.__file__).with_name(table.TABLE_FILE)
    np.savez_compressed(path, series=np.round(series / quantum) * quantum)
