"""Time and peak memory of the largest designs, each in a new process."""

import argparse
import multiprocessing
import resource
import time

import numpy as np
import pandas as pd

import jaxmix as jm
from benchmarks.make_workloads import draw_counts
from benchmarks.timing import duration, print_table

# Rows, covariates, and the number of levels of each grouping.
DESIGNS = [(10**5, 10, [10**4]), (10**6, 10, [10**5]), (400_000, 2, [20_000, 2000])]


def _measure(rows: int, covariates: int, levels: list[int], seed: int) -> list[str]:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, covariates))).add_prefix("x")
    terms, log_mean = list(table), 0.8 + table.to_numpy() @ rng.normal(0, 0.15, covariates)
    for i, size in enumerate(levels):
        table[f"g{i}"] = codes = rng.integers(size, size=rows)
        log_mean += rng.normal(0, 0.5, size)[codes]
        terms.append(f"(1 | g{i})")
    table["y"] = draw_counts(rng, "nb2", log_mean)
    start = time.perf_counter()
    fit = jm.fit("y ~ " + " + ".join(terms), table, method="laplace")
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert fit.converged
    groups = " x ".join(f"{size:,}" for size in levels)
    return [f"{rows:,}", str(covariates), groups, duration(seconds), f"{peak / 2**20:.1f}"]


def run(options: argparse.Namespace) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = (pool.apply(_measure, (*design, options.seed)) for design in DESIGNS)
        print_table(
            "Large NB2 designs", ("Rows", "Covariates", "Levels", "First call", "Peak GB"), rows
        )
