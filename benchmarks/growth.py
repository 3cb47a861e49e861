"""Time and peak memory at the usual sizes and at ten times those, each in a new process."""

import argparse
import functools
import multiprocessing
import resource
from collections.abc import Callable

import numpy as np

import jaxmix as jm
from benchmarks.make_workloads import Workload, many_responses, simulate
from benchmarks.timing import duration, print_table, race

MEMORY_CAP = 16 * 2**30  # of address space
MANY = "~ treated + x0 + x1 + offset(log(exposure))"


def regression(seed: int, workload: Workload) -> Callable[[], jm.Fit]:
    table = simulate(np.random.default_rng(seed), workload, 1)
    return functools.partial(jm.fit, workload.formula, table, method="laplace")


def responses(seed: int, number: int) -> Callable[[], jm.ManyFits]:
    design, counts = many_responses(np.random.default_rng(seed), number)
    return functools.partial(jm.fit_many, MANY, design, counts)


CROSSED = "`fit`, 1e6 rows in 20,000 x 2,000 crossed groups"
CASES = {
    "`fit`, 1e6 rows, 20 columns": (regression, Workload("nb2", 10**6, 20)),
    "`fit`, 1e7 rows, 20 columns": (regression, Workload("nb2", 10**7, 20)),
    "`fit`, 1e5 rows in 1e4 groups": (regression, Workload("nb2", 10**5, 10, "(1 | g)", 10)),
    "`fit`, 1e6 rows in 1e5 groups": (regression, Workload("nb2", 10**6, 10, "(1 | g)", 10)),
    CROSSED: (regression, Workload("nb2", 10**6, 10, "(1 | g) + (1 | item)", 50, items=2000)),
    "`fit_many`, 1e4 responses": (responses, 10**4),
    "`fit_many`, 1e5 responses": (responses, 10**5),
}


def _measure(case: str, seed: int) -> list[str]:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    make, size = CASES[case]
    repeats = 0 if case == CROSSED else 2  # it takes minutes
    (timing,) = race([make(seed, size)], 0, repeats)
    return [case, duration(timing.warm) if repeats else "", timing.first_call]


def run(options: argparse.Namespace) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = (pool.apply(_measure, (case, options.seed)) for case in CASES)
        print_table("Growth", ("Call", "Warm", "First call"), rows)
