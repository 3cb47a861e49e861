"""The bias of the estimates, and how often their 95 % intervals hold the truth."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import jaxmix as jm
from benchmarks.timing import print_table

DATA_SETS, GROUPS, ROWS_PER_GROUP = 500, 60, 10
TRUTH = {
    "Intercept": 1.0,
    "x": 0.3,
    "sd:g:Intercept": 0.6,
    "sd:g:x": 0.4,
    "corr:g:Intercept:x": 0.3,
    "dispersion": 0.5,
}
MODELS = [("nb2", "(1 | g)"), ("pln", "(1 | g)"), ("nb2", "(1 + x | g)")]


def _simulate(rng: np.random.Generator, family: str, has_slopes: bool) -> pd.DataFrame:
    intercept, slope, intercept_sd, slope_sd, correlation, dispersion = TRUTH.values()
    g = np.repeat(np.arange(GROUPS), ROWS_PER_GROUP)
    x, (first, second) = rng.normal(size=len(g)), rng.normal(size=(2, GROUPS))[:, g]
    own_slope = has_slopes * slope_sd * (correlation * first + np.sqrt(1 - correlation**2) * second)
    mean = np.exp(intercept + intercept_sd * first + (slope + own_slope) * x)
    variance = np.log1p(dispersion)
    if family == "nb2":
        rate = rng.gamma(1 / dispersion, mean * dispersion)
    else:
        rate = rng.lognormal(np.log(mean) - variance / 2, np.sqrt(variance))
    return pd.DataFrame({"y": rng.poisson(rate), "x": x, "g": g})


def _rows(seed: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(seed)
    for family, term in MODELS:
        tables = []
        for _ in range(DATA_SETS):
            fit = jm.fit(f"y ~ x + {term}", _simulate(rng, family, "x" in term), family=family)
            assert fit.converged
            tables += [fit.confint().assign(estimate=fit.coef), fit.variance_confint()]
        for name, table in pd.concat(tables).groupby(level=0, sort=False):
            truth = TRUTH[name]
            bias = table.estimate.mean() - truth
            covered = (table.lower <= truth) & (truth <= table.upper)
            model = f"{family.upper()} `{term}`".replace("|", r"\|")
            yield [model, f"`{name}`", str(truth), f"{bias:+.3f}", f"{100 * covered.mean():.1f} %"]


def run(options: argparse.Namespace) -> None:
    title = f"Bias and coverage over {DATA_SETS} data sets of {GROUPS} groups of {ROWS_PER_GROUP}"
    print_table(title, ("Model", "Parameter", "Truth", "Bias", "Coverage"), _rows(options.seed))
