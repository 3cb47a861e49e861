"""Effects outside the mean, weights and REML, beside glmmTMB."""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import jaxmix as jm
from benchmarks.fits import output
from benchmarks.timing import duration, print_table, race, versus

SIZES, GROUP_SIZE = (10**4, 5 * 10**4), 25
MEAN = "{} ~ x + z + (1 | g)"
# The response, our options, and glmmTMB's.
MODELS: dict[str, tuple[str, dict, str]] = {
    "zero inflation": (
        "y",
        {"zero_inflation": "~ x + (1 | g)"},
        "nbinom2, ziformula = ~ x + (1 | g)",
    ),
    "hurdle": ("y", {"hurdle": "~ x + (1 | g)"}, "truncated_nbinom2, ziformula = ~ x + (1 | g)"),
    "dispersion": ("v", {"dispersion_formula": "~ (1 | g)"}, "nbinom2, dispformula = ~ (1 | g)"),
    "weights": ("v", {"weights": "w"}, "nbinom2, weights = w"),
    "REML": ("v", {"reml": True}, "nbinom2, REML = TRUE"),
}
PEER = (
    "suppressWarnings(library(glmmTMB)); options(digits = 12); d <- read.csv('{}'); "
    "seconds <- system.time(fit <- glmmTMB({}, d, family = {})); cat(seconds[['elapsed']], logLik(fit))"
)


def simulate(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    g, (x, z) = rng.integers(rows // GROUP_SIZE, size=rows), rng.normal(size=(2, rows))
    of_mean, of_zeros, of_spread = rng.normal(0, [[0.5], [0.8], [0.6]], (3, g.max() + 1))[:, g]
    mean, dispersion = np.exp(1.3 + 0.3 * x - 0.2 * z + of_mean), 0.5 * np.exp(of_spread)
    v = rng.poisson(mean * rng.gamma(1 / dispersion, dispersion))
    y = rng.poisson(mean * rng.gamma(2, 0.5, rows)) * (
        rng.random(rows) > expit(0.5 * x - 1 + of_zeros)
    )
    return pd.DataFrame({"y": y, "v": v, "x": x, "z": z, "g": g, "w": rng.uniform(0.2, 2, rows)})


def _rows(options: argparse.Namespace, path: Path) -> Iterator[list[str]]:
    for rows in SIZES:
        (data := simulate(np.random.default_rng(options.seed), rows)).to_csv(path, index=False)
        for name, (response, own, theirs) in MODELS.items():
            formula = MEAN.format(response)
            printed = output(options.rscript, "-e", PEER.format(path, formula, theirs))
            seconds, loglik = map(float, printed.split()[-2:])
            fit = functools.partial(jm.fit, formula, data, **own)
            laplace, default = race([functools.partial(fit, method="laplace"), fit], 0, 2)
            yield [
                *(name, f"{rows:,}", duration(seconds), versus(laplace.warm, seconds)),
                *(versus(default.warm, seconds), duration(laplace.first)),
                f"{fit(method='laplace').loglik - loglik:+.3f}",
            ]


def run(options: argparse.Namespace) -> None:
    header = (
        "Model",
        "Rows",
        "glmmTMB",
        "Laplace",
        "Default",
        "First call",
        "Log-likelihood, less the peer's",
    )
    with tempfile.TemporaryDirectory() as folder:
        print_table("Further models", header, _rows(options, Path(folder) / "rows.csv"))
