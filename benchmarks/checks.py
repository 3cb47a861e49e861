"""`check` with 1,000 simulations, beside DHARMa; and `compare` with its 200 bootstrap draws."""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import jaxmix as jm
from benchmarks.fits import TICKS, TIME_LIMIT
from benchmarks.make_workloads import draw_counts
from benchmarks.timing import duration, print_table, race, versus


def _dharma(rscript: str, data: pd.DataFrame, formula: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        command = [rscript, Path(__file__).with_name("time_dharma.R"), path, formula, "1000"]
        return float(subprocess.check_output(command, text=True, timeout=TIME_LIMIT))


def _rows(options: argparse.Namespace) -> Iterator[list[str]]:
    rng, ticks = np.random.default_rng(options.seed), jm.datasets.grouse_ticks()
    large = pd.DataFrame({"x": rng.normal(size=100_000)})
    large["y"] = draw_counts(rng, "nb2", 1 + 0.5 * large["x"].to_numpy())
    nested = f"{TICKS} + (1 | location/brood)"
    for name, data, formula in [("grouse, nested", ticks, nested), ("1e5 rows", large, "y ~ x")]:
        (ours,) = race([jm.fit(formula, data).check], 0, rounds=1)
        peer = _dharma(options.rscript, data, formula)
        yield [f"`check`, {name}", duration(peer), versus(ours.warm, peer), ours.first_call]
    fits = [jm.fit(nested, ticks, family=family) for family in ("nb2", "pln")]
    (ours,) = race([lambda: jm.compare(*fits)], 0, rounds=1)
    yield ["`compare`, grouse, nested", "", duration(ours.warm), ours.first_call]


def run(options: argparse.Namespace) -> None:
    print_table("Checks and comparisons", ("Call", "DHARMa", "Warm", "First call"), _rows(options))
