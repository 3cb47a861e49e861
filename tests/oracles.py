"""Expected values that owe nothing to jaxmix: reference files, and slow formulas in mpmath."""

import csv
import functools
import json
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd

REFERENCE = Path(__file__).parent / "reference"
REPOSITORY = Path(__file__).parents[1]
mpmath.mp.dps = 40


@functools.cache
def table(name):
    with open(REFERENCE / f"{name}.csv") as file:
        rows = list(csv.DictReader(file))
    columns = {
        key: np.array([float(row[key]) for row in rows]) for key in rows[0] if key != "regime"
    }
    return columns | {"typical": np.array([row["regime"] == "typical" for row in rows])}


def reference_fits():
    return json.loads((REFERENCE / "fits.json").read_text())


def reference_data(name):
    return pd.read_csv(REFERENCE / "data" / f"{name}.csv")


def error(got, want):
    """The largest error, relative where the value is above 1. It is NaN if any entry is."""
    got, want = np.asarray(got, complex), np.asarray(want, complex)
    return np.max(abs(got - want) / np.maximum(1, abs(want)))


def gamma_poisson_logpmf(count, mean, dispersion):
    shape, mean = 1 / mpmath.mpf(dispersion), mpmath.mpf(mean)
    choices = mpmath.loggamma(count + shape) - mpmath.loggamma(shape) - mpmath.loggamma(count + 1)
    return choices - count * mpmath.log1p(shape / mean) - shape * mpmath.log1p(mean / shape)


def poisson_lognormal_logpmf(count, loc, scale):
    variance = mpmath.mpf(scale) ** 2
    w = mpmath.lambertw(variance * mpmath.exp(loc + count * variance)).real
    mode, width = mpmath.log(w / variance), scale / mpmath.sqrt(1 + w)

    def exponent(t):
        return count * t - mpmath.exp(t) - (t - loc) ** 2 / (2 * variance)

    area = _log_integral(exponent, mode, width)
    return area - mpmath.log(2 * mpmath.pi * variance) / 2 - mpmath.loggamma(count + 1)


def _log_integral(exponent, mode, width):
    """The trapezoid rule, outward from the mode until the terms stop mattering."""
    step, peak, total = min(width / 3, mpmath.mpf(1) / 8), exponent(mode), 1
    for side in (-step, step):
        n = 1
        while (term := mpmath.exp(exponent(mode + n * side) - peak)) > 1e-35:
            total, n = total + term, n + 1
    return peak + mpmath.log(total * step)


def poisson_lognormal_by_mean(count, mean, dispersion):
    variance = mpmath.log1p(dispersion)
    return poisson_lognormal_logpmf(count, mpmath.log(mean) - variance / 2, mpmath.sqrt(variance))


def poisson_inverse_gaussian_logpmf(count, mean, dispersion):
    """From the definition: the trapezoid rule over log W."""
    mean, dispersion, order = mpmath.mpf(mean), mpmath.mpf(dispersion), count - mpmath.mpf(0.5)
    up, down = mean + 1 / (2 * dispersion), 1 / (2 * dispersion)
    radius = mpmath.sqrt(order**2 + 4 * up * down)
    exponent = lambda t: order * t - up * mpmath.exp(t) - down * mpmath.exp(-t)
    area = _log_integral(exponent, mpmath.log((order + radius) / (2 * up)), 1 / mpmath.sqrt(radius))
    constant = 1 / dispersion - mpmath.log(2 * mpmath.pi * dispersion) / 2
    return area + constant + count * mpmath.log(mean) - mpmath.loggamma(count + 1)


def factorial_moments(mixing, mean, dispersion, order):
    mean, dispersion = mpmath.mpf(mean), mpmath.mpf(dispersion)
    multiplier = {
        "gamma": lambda r: mpmath.fprod(1 + j * dispersion for j in range(r)),
        "lognormal": lambda r: (1 + dispersion) ** (r * (r - 1) // 2),
    }[mixing]
    return [mean**r * multiplier(r) for r in range(order + 1)]


def raw_moments(factorial):
    return [
        sum(mpmath.stirling2(n, k, exact=True) * factorial[k] for k in range(n + 1))
        for n in range(len(factorial))
    ]


def central_moments(raw):
    return [
        sum(mpmath.binomial(n, k) * raw[k] * (-raw[1]) ** (n - k) for k in range(n + 1))
        for n in range(len(raw))
    ]


def cumulants(raw):
    found = [0]
    for n in range(1, len(raw)):
        lower = sum(mpmath.binomial(n - 1, k - 1) * found[k] * raw[n - k] for k in range(1, n))
        found.append(raw[n] - lower)
    return found


def floats(values):
    return np.array([float(value) for value in values])


def poisson_tweedie_log_pgf(z, mean, dispersion, power):
    """The textbook formula. It needs many digits near a power of 2, and is 0/0 there."""
    base = 1 + (power - 1) * dispersion * mean * (1 - z)
    return (base ** ((power - 2) / (power - 1)) - 1) / ((2 - power) * dispersion)


def poisson_tweedie_logpmf(count, mean, dispersion, power):
    """Panjer's recursion, on the binomial series of that formula."""
    odds, index = (power - 1) * dispersion * mean, (power - 2) / (power - 1)
    term, weights, mass = (1 + odds) ** index / ((2 - power) * dispersion), [], [1]
    for k in range(1, count + 1):
        term *= (k - 1 - index) / k * odds / (1 + odds)
        weights.append(k * term)
        mass.append(mpmath.fdot(weights, mass[::-1]) / k)
    return mpmath.log(mass[-1]) + poisson_tweedie_log_pgf(0, mean, dispersion, power)
