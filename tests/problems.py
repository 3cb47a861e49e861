"""Random small regressions, and their maxima by a slow search that shares no code with jaxmix.

As a script it compares the two on a range of seeds: python tests/problems.py FIRST STOP [wide]
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

import jaxmix as jm

FAMILIES = "poisson", "nb2", "nb1", "pln", "pig"
# Each is the options of `fit`, and any group terms.
STRUCTURES = [
    *[({}, "")] * 6,
    ({"zero_inflation": "~ 1"}, ""),
    ({"zero_inflation": "~ b"}, ""),
    ({"hurdle": "~ x"}, ""),
    ({"truncated": True}, ""),
    ({"dispersion_formula": "~ b"}, ""),
    *[({}, " + (1 | g)")] * 3,
    ({"zero_inflation": "~ 1"}, " + (1 | g)"),
    ({}, " + (1 | g) + (1 | h)"),
    ({}, " + (1 + x | g)"),
]
WIDE_STRUCTURES = [*[({}, " + (1 | g)")] * 4, *STRUCTURES[-3:]]
STARTS, WIDE_STARTS, TOLERANCE = 12, 4, 1e-4
# The oracle's formulas lose digits outside these.
BOUNDS = np.array([(-40, 40)] * 3 + [(-9, 7)] * 2 + [(-25, 25)] * 2 + [(-25, 25)] * 3)
GRID, ROW_GRID = np.linspace(-7, 7, 36), np.linspace(-16, 8, 81)


class Problem(NamedTuple):
    family: str
    options: dict
    groups: str
    data: pd.DataFrame

    @property
    def formula(self):
        return "y ~ x + b + offset(log(e))" + self.groups

    def fit(self, data=None, **options):
        data = self.data if data is None else data
        with warnings.catch_warnings(action="ignore", category=jm.DataWarning):
            return jm.fit(self.formula, data, family=self.family, **self.options, **options)


def draw(seed):
    rng = np.random.default_rng(seed)
    options, groups = STRUCTURES[seed % len(STRUCTURES)]
    # The oracle is slow at a double integral, and has only two laws' curvature for Laplace's method.
    is_simple = groups in ("", " + (1 | g)") and not (groups and options)
    family = rng.choice(FAMILIES[: 2 if not is_simple else 3 if groups and seed % 8 else 5])
    if family == "poisson" and "dispersion_formula" in options:
        family = "nb2"
    rows = int(rng.choice([12, 20] if groups and family == "pln" else [12, 20, 40]))
    x, b, e = rng.normal(size=rows), rng.permutation(rows) % 2, rng.uniform(0.5, 2, rows)
    g, h = np.arange(rows) % rng.integers(3, 7), rng.permutation(rows) % 3
    log_mean = rng.uniform(-1, 4) + rng.normal(0, 0.6) * x + rng.normal() * b
    log_mean += rng.normal(0, rng.choice([0, 0.4, 1.2]), 7)[g]
    noise = rng.lognormal(0, rng.choice([0, 0.3, 1, 1.5]), rows)
    y = rng.poisson(e * np.exp(log_mean) * noise) * (rng.random(rows) > rng.choice([0, 0, 0.3]))
    y[0] += 2 * (y.max() < 2)
    data = pd.DataFrame({"y": y + ("truncated" in options), "x": x, "b": b, "e": e, "g": g, "h": h})
    return Problem(str(family), options, groups, data)


def draw_wide(seed):
    """Few small groups, which differ by orders of magnitude or hold an outlier."""
    rng = np.random.default_rng([seed, 1])
    options, groups = WIDE_STRUCTURES[seed % len(WIDE_STRUCTURES)]
    is_simple = groups == " + (1 | g)" and not options
    family = rng.choice(["poisson", "nb2", "nb2", "nb2", *["nb1", "pln", "pig"] * is_simple])
    levels, size = rng.choice([6, 8, 10, 30]), rng.choice([2, 2, 3, 5]) + ("x" in groups)
    if family in ("pln", "pig"):  # for which the oracle is slow
        levels, size = min(levels, 8), 2
    g = np.arange(rows := levels * size) // size
    x, b, e = rng.normal(size=rows), g % 2, rng.uniform(0.5, 2, rows)
    h, sd = rng.permutation(rows) % 4, rng.choice([0.5, 2, 3, 3, 5, 10])
    log_mean = rng.uniform(-1, 3) + rng.normal(0, 0.5) * x + rng.normal(0, sd, levels)[g]
    log_mean += rng.choice([0, 0.3]) * sd * rng.normal(size=4)[h] * ("h" in groups)
    log_mean += rng.choice([0, 0.3]) * sd * rng.normal(size=levels)[g] * x * ("x" in groups)
    noise = rng.lognormal(0, rng.choice([0, 0.3, 1]), rows)
    y = rng.poisson(e * np.exp(np.minimum(log_mean, 14)) * noise)
    y[rng.integers(rows)] += 30_000 * (rng.random() < 0.3)
    y[[0, size]] = np.maximum(y[[0, size]], 2)  # or an arm could have an infinite estimate
    data = pd.DataFrame({"y": y, "x": x, "b": b, "e": e, "g": g, "h": h})
    return Problem(str(family), options, groups, data)


def log_pmf(family, y, log_mean, log_dispersion):
    mean, factorial = np.exp(log_mean), special.gammaln(y + 1)
    d = np.exp(log_dispersion - log_mean * (family == "nb1"))
    if family == "poisson":
        return y * log_mean - mean - factorial
    if family == "pln":
        s = np.log1p(d)
        loc = log_mean - s / 2
        w = special.wrightomega(loc + y * s + np.log(s)).real
        width = np.sqrt(s / (1 + w))
        t = (loc + y * s - w)[..., None] + width[..., None] * ROW_GRID
        logs = y[..., None] * t - np.exp(t) - (t - loc[..., None]) ** 2 / (2 * s[..., None])
        step = width * np.ptp(ROW_GRID[:2]) / np.sqrt(2 * np.pi * s)
        return special.logsumexp(logs, axis=-1) + np.log(step) - factorial
    if family == "pig":
        root = np.sqrt(1 + 2 * d * mean)
        bessel = _log_scaled_bessel(y - 0.5, root / d) - 2 * mean / (1 + root)
        return (
            bessel + np.log(2 / np.pi / d) / 2 + y * log_mean - (y - 0.5) * np.log(root) - factorial
        )
    # At a large shape, two log-gammas would cancel.
    shape, k = 1 / d, np.maximum(y, 1)
    ways = np.where(y > 0, -special.betaln(shape, k) - np.log(k), 0)
    return ways + y * np.log(d * mean) - (y + shape) * np.log1p(d * mean)


def _log_scaled_bessel(order, x):
    """log(K(x) exp(x)), by Debye's expansion (DLMF 10.41.4) where SciPy's would overflow."""
    radius = np.hypot(order, x)
    p = order / radius
    terms = 1 - (3 - 5 * p**2) / (24 * radius) + (81 - 462 * p**2 + 385 * p**4) / (1152 * radius**2)
    debye = order * np.arcsinh(order / x) - order**2 / (radius + x) + np.log(np.pi / 2 / radius) / 2
    return np.where(order > 40, debye + np.log(terms), np.log(special.kve(order, x)))


def log_likelihoods(problem, params):
    """For each row of `params`: 3 for the mean, 2 for the dispersion, 2 for zeros and 3 for groups."""
    (family, options, groups, data), p = problem, params.T[..., None]
    y, x, b, e, g, h = data.to_numpy().T
    log_mean = p[0] + p[1] * x + p[2] * b + np.log(e)
    log_dispersion = np.where(b * ("dispersion_formula" in options), p[4], p[3])
    zero = options.get("zero_inflation") or options.get("hurdle")
    logit = p[5] + p[6] * {"~ x": x, "~ b": b}.get(zero, 0)

    def of_rows(log_mean):
        base = log_pmf(family, y, log_mean, log_dispersion)
        if "zero_inflation" in options:
            return np.logaddexp(base, np.where(y == 0, logit, -np.inf)) + special.log_expit(-logit)
        if "hurdle" in options or "truncated" in options:
            positive = -np.expm1(log_pmf(family, 0 * y, log_mean, log_dispersion))
            # For two of the laws, a smaller value would be mostly rounding.
            base = base - np.log(np.maximum(positive, 1e-7 * (family in ("pln", "pig"))))
        if "hurdle" in options:
            return np.where(y == 0, logit, base) + special.log_expit(-logit)
        return base

    in_g, in_h = (np.equal.outer(codes, np.unique(codes)) for codes in (g, h))
    if not groups:
        return of_rows(log_mean).sum(axis=-1)
    if groups != " + (1 | g)":
        p = p[..., None]
        parts = (
            [p[7] * in_g, p[8] * in_h]
            if "h" in groups
            else [(p[7] + p[9] * x[:, None]) * in_g, p[8] * x[:, None] * in_g]
        )
        d = np.exp(log_dispersion) * (family == "nb2")
        return _laplace(of_rows, y, d, log_mean, np.concatenate(parts, axis=-1))

    def joint(u):
        return of_rows(log_mean + p[7] * (u @ in_g.T)) @ in_g - u * u / 2

    # Coarse grids close in on each group's mass, and a fine one sums it.
    u = GRID[:, None, None] + np.zeros((len(params), in_g.shape[1]))
    for _ in range(6):
        logs, step = joint(u), u[1] - u[0]
        has_mass = logs > np.nanmax(logs, axis=0) - 25
        low, high = np.where(has_mass, u, 99).min(axis=0), np.where(has_mass, u, -99).max(axis=0)
        u = np.linspace(low - step, high + step, len(GRID))
        if has_mass.sum(axis=0).min() > 8:
            break
    # A group of zeros has an edge, whose width is one over the SD.
    u = np.linspace(u[0], u[-1], 48 + int(16 * abs(params[:, 7]).max()))
    return (special.logsumexp(joint(u), axis=0) + np.log((u[1] - u[0]) / np.sqrt(2 * np.pi))).sum(
        -1
    )


def _laplace(of_rows, y, d, log_mean, z):
    u, identity = np.zeros((len(z), z.shape[-1], 1)), np.eye(z.shape[-1])
    for _ in range(100):
        mean = np.exp(np.minimum(log_mean + (z @ u)[..., 0], 20))
        hessian = z.mT @ (z * (mean * (1 + d * y) / (1 + d * mean) ** 2)[..., None]) + identity
        step = np.linalg.solve(hessian, z.mT @ ((y - mean) / (1 + d * mean))[..., None] - u)
        if (shift := abs(z @ step).max()) < 1e-9:
            penalty = np.sum(u * u, axis=(1, 2)) + np.linalg.slogdet(hessian)[1]
            return of_rows(log_mean + (z @ u)[..., 0]).sum(axis=-1) - penalty / 2
        u += step / max(1, shift)
    return np.full(len(z), -np.inf)


def as_params(fit):
    """The estimate as the oracle takes it, or None if it is outside the oracle's bounds."""
    params = np.zeros(10)
    params[:3] = fit.coef
    if fit.dispersion_coef is not None:
        params[3:5] = (
            np.cumsum(fit.dispersion_coef.tolist())
            if np.isfinite(fit.dispersion_coef).all()
            else np.nan
        )
    elif fit.dispersion is not None:
        params[3] = np.log(fit.dispersion) if fit.dispersion else np.nan
    if fit.zero_coef is not None:
        params[5 : 5 + len(fit.zero_coef)] = fit.zero_coef
    sd = [sd for name in sorted(fit.group_sd) for sd in fit.group_sd[name]]
    params[7 : 7 + len(sd)] = sd
    if len(sd) > len(fit.group_sd):
        r = np.nan_to_num(fit.group_corr["g"].iloc[0, 1])
        params[8:] = sd[1] * np.sqrt(1 - r * r), sd[1] * r
    return params if ((BOUNDS[:, 0] < params) & (params < BOUNDS[:, 1])).all() else None


def highest_maximum(problem, tries=STARTS):
    family, options, groups, data = problem
    zero = options.get("zero_inflation") or options.get("hurdle")
    extra = groups.count("h") + 2 * groups.count("x")
    used = [
        1,
        1,
        1,
        family != "poisson",
        "dispersion_formula" in options,
        zero,
        zero and zero != "~ 1",
    ]
    used = np.flatnonzero([*map(bool, used), bool(groups), extra > 0, extra > 1])
    shifts = 1e-6 * np.vstack([np.zeros(len(used)), np.eye(len(used))])

    def loss(free):
        values = -log_likelihoods(problem, (free + shifts) @ np.eye(10)[used])
        is_finite = np.isfinite(values).all()
        return (values[0], (values[1:] - values[0]) / 1e-6) if is_finite else (1e10, 0 * free)

    def descend(start):
        return optimize.minimize(
            loss, start, jac=True, bounds=BOUNDS[used], tol=1e-11, method="SLSQP"
        )

    rng, centre = np.random.default_rng(0), np.zeros(10)
    centre[0] = np.log(data["y"].mean())
    spread = np.array([0.3, 0.3, 0.3, 2.5, 2.5, 2, 2, 0.8, 0.8, 0.5])
    starts = centre + spread * rng.normal(size=(tries, 10))
    if groups:  # every third start takes its level and its SDs from the log counts
        log_count = np.log(data["y"] + 0.5)
        starts[::3, 0] = log_count.mean()
        starts[::3, 7:] *= 1 + 2 * log_count.std()
    starts = np.clip(starts, *BOUNDS.T)[:, used]
    with np.errstate(all="ignore"):
        return -min(descend(x).fun for x in starts)


def faults(problem, tries=STARTS):
    """What is wrong with jaxmix's fit, if it claims to have converged."""
    is_exact = not {"x", "h"} & set(problem.groups)  # else the oracle's method is Laplace's
    fit, found = problem.fit(method="auto" if is_exact else "laplace"), []
    if fit.converged and (gap := highest_maximum(problem, tries) - fit.loglik) > TOLERANCE:
        found.append(f"the oracle is higher by {gap:.2g}")
    if (params := as_params(fit)) is not None:
        error = log_likelihoods(problem, params[None])[0] - fit.loglik
        found += [f"the log-likelihood is off by {error:.2g}"] * bool(abs(error) > TOLERANCE)
    return found


if __name__ == "__main__":
    is_wide = "wide" in sys.argv
    for seed in range(*map(int, sys.argv[1:3])):
        problem, tries = (draw_wide(seed), WIDE_STARTS) if is_wide else (draw(seed), STARTS)
        for fault in faults(problem, tries):
            print(seed, *problem[:3], fault, flush=True)
