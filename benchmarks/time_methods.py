"""Time the methods of one library's NB2 fit; prints each one's `Timing` as JSON.

Usage: python -m benchmarks.time_methods jaxmix|statsmodels ROWS SEED
"""

import json
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.memory import time_and_memory

FORMULA = "y ~ x + z + level"


def of_jaxmix(table: pd.DataFrame, draws: int, path: Path) -> dict[str, Callable]:
    import jaxmix as jm

    fit = jm.fit(FORMULA, table)
    return {
        "predict": lambda: fit.predict(table),
        "simulate": lambda: fit.simulate(draws=draws),
        "save": lambda: fit.save(path),
        "load": lambda: jm.load(path),
    }


def of_statsmodels(table: pd.DataFrame, draws: int, path: Path) -> dict[str, Callable]:
    import statsmodels.api as sm

    fit = sm.NegativeBinomial.from_formula(FORMULA, table).fit(disp=0)
    return {
        "predict": lambda: fit.predict(table),
        "simulate": lambda: fit.get_distribution().rvs((draws, len(table))),
        "save": lambda: fit.save(path),
        "load": lambda: sm.load(path),
    }


if __name__ == "__main__":
    rows, rng = int(sys.argv[2]), np.random.default_rng(int(sys.argv[3]))
    table = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    table["level"] = rng.choice(list("abcde"), rows)
    table["y"] = rng.poisson(np.exp(1 + 0.3 * table["x"]) * rng.gamma(2, 0.5, rows))
    with tempfile.TemporaryDirectory() as folder:
        make = {"jaxmix": of_jaxmix, "statsmodels": of_statsmodels}[sys.argv[1]]
        calls = make(table, min(1000, 10**7 // rows), Path(folder) / "fit")
        times = {
            name: [*time_and_memory(call), min(timeit.repeat(call, number=1, repeat=4))]
            for name, call in calls.items()
        }
    print(json.dumps(times))
