"""Time and peak memory at the usual sizes and at ten times those, each in a new process."""

import argparse
import functools
import multiprocessing
import resource
from collections.abc import Callable

import numpy as np
import pandas as pd

import jaxmix as jm
from benchmarks.make_workloads import draw_counts, many_responses
from benchmarks.timing import duration, print_table, race

MEMORY_CAP = 16 * 2**30  # of address space
MANY = "~ treated + x0 + x1 + offset(log(exposure))"


def regression(seed: int, rows: int, covariates: int, *levels: int) -> Callable[[], jm.Fit]:
    """An NB2 fit with an offset, and an intercept for each grouping of so many levels."""
    rng = np.random.default_rng(seed)
    x, exposure = rng.normal(size=(covariates, rows)), rng.uniform(0.5, 2, rows)
    table = pd.DataFrame(x.T, copy=False).add_prefix("x")
    terms = [*table, "offset(log(exposure))"]
    log_mean = 0.8 + rng.normal(0, 0.15, covariates) @ x + np.log(exposure)
    for i, size in enumerate(levels):
        table[f"g{i}"] = codes = rng.integers(size, size=rows)
        log_mean += rng.normal(0, 0.5, size)[codes]
        terms.append(f"(1 | g{i})")
    table = table.assign(y=draw_counts(rng, "nb2", log_mean), exposure=exposure)
    return functools.partial(jm.fit, "y ~ " + " + ".join(terms), table, method="laplace")


def responses(seed: int, number: int) -> Callable[[], jm.ManyFits]:
    design, counts = many_responses(np.random.default_rng(seed), number)
    return functools.partial(jm.fit_many, MANY, design, counts)


CASES = {
    "`fit`, 1e6 rows, 20 columns": (regression, 10**6, 20),
    "`fit`, 1e7 rows, 20 columns": (regression, 10**7, 20),
    "`fit`, 1e5 rows in 1e4 groups": (regression, 10**5, 10, 10**4),
    "`fit`, 1e6 rows in 1e5 groups": (regression, 10**6, 10, 10**5),
    "`fit_many`, 1e4 responses": (responses, 10**4),
    "`fit_many`, 1e5 responses": (responses, 10**5),
}


def _measure(case: str, seed: int) -> list[str]:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    make, *sizes = CASES[case]
    call = make(seed, *sizes)
    (timing,), peak = race([call], 0, 2), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [case, duration(timing.warm), duration(timing.first), f"{peak / 2**20:.1f}"]


def run(options: argparse.Namespace) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = (pool.apply(_measure, (case, options.seed)) for case in CASES)
        print_table("Growth", ("Call", "Warm", "First call", "Peak GB, with the data"), rows)
