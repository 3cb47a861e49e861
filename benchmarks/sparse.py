"""Bias and coverage on sparse counts in small groups, by the default method and by glmmTMB."""

import argparse
import io
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import jaxmix as jm
from benchmarks.fits import HERE, output
from benchmarks.timing import print_table

FORMULA, ROWS, DATA_SETS = "y ~ x + (1 | a) + (1 | b)", 600, 100
SLOPE, SD = 0.3, 1.0
# The mean count, and the rows in each level of `a` and of `b`. Nested, `b` holds three levels of `a`.
DESIGNS = {
    "nested": [(0.1, 5, 15), (0.2, 2, 6), (0.5, 2, 6)],
    "crossed": [(0.1, 4, 5), (0.2, 2, 3), (0.5, 4, 5)],
}


def _simulate(rng: np.random.Generator, kind: str, mean: float, *sizes: int) -> pd.DataFrame:
    a, b = (np.arange(ROWS) // size for size in sizes)
    b, x = rng.permutation(b) if kind == "crossed" else b, rng.normal(size=ROWS)
    effects = sum(rng.normal(0, SD, codes.max() + 1)[codes] for codes in (a, b))
    y = rng.poisson(np.exp(_intercept(mean) + SLOPE * x + effects))
    return pd.DataFrame({"y": y, "x": x, "a": a, "b": b})


def _intercept(mean: float) -> float:
    return np.log(mean) - SD**2 - SLOPE**2 / 2


def _ours(data: pd.DataFrame) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        fit = jm.fit(FORMULA, data, family="poisson")
    sds = fit.variance_confint()
    found = {"converged": fit.converged}
    found |= {"intercept": fit.coef["Intercept"], "intercept_se": fit.se["Intercept"]}
    found |= {"slope": fit.coef["x"], "slope_se": fit.se["x"]}
    for name in "ab":
        own = sds.loc[f"sd:{name}:Intercept"]
        found |= {
            name: own["estimate"],
            f"{name}_lower": own["lower"],
            f"{name}_upper": own["upper"],
        }
    return found


def _cells(fits: pd.DataFrame, mean: float) -> list[str]:
    good = fits[fits["converged"]]
    cells = [str(len(fits) - len(good))]
    for name, truth in (("intercept", _intercept(mean)), ("slope", SLOPE), ("a", SD), ("b", SD)):
        error = good[name] - truth
        if name in "ab":
            covers = (good[f"{name}_lower"] <= truth) & (truth <= good[f"{name}_upper"])
        else:
            covers = abs(error) <= 1.96 * good[f"{name}_se"]
        cells.append(f"{error.mean():+.2f}, {covers.mean():.0%}")
    return cells


def _rows(options: argparse.Namespace, path: Path) -> Iterator[list[str]]:
    rng = np.random.default_rng(options.seed)
    for kind, designs in DESIGNS.items():
        for mean, *sizes in designs:
            tables = [_simulate(rng, kind, mean, *sizes) for _ in range(DATA_SETS)]
            pd.concat(tables, keys=range(DATA_SETS), names=["set", "row"]).to_csv(path)
            peer = pd.read_csv(io.StringIO(output(options.rscript, HERE / "peer_sparse.R", path)))
            design = f"{kind}, mean {mean}, {sizes[0]} and {sizes[1]} rows"
            yield [design, "glmmTMB", *_cells(peer, mean)]
            yield ["", "jaxmix", *_cells(pd.DataFrame(map(_ours, tables)), mean)]


def run(options: argparse.Namespace) -> None:
    header = "Design", "Fit", "Failed", "Intercept", "Slope", "SD of a", "SD of b"
    with tempfile.TemporaryDirectory() as folder:
        rows = _rows(options, Path(folder) / "sets.csv")
        print_table("Bias, and the coverage of 95 % intervals, on sparse counts", header, rows)
