"""Write the benchmark workloads as CSV files, with their models in workloads.json.

Usage: python make_workloads.py FOLDER [--seed N] [--scale FACTOR] [--only NAME ...]
Needs numpy and pandas.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Workload:
    family: str
    rows: int
    covariates: int
    random_terms: str = ""
    rows_per_group: int = 20
    intercept: float = 0.8
    imbalance: float = 0.8  # the SD of the groups' log sizes
    levels: int = 0  # of a fixed factor
    extra_zeros: float = 0
    items: int = 200  # that cross the groups

    @property
    def formula(self) -> str:
        terms = [f"x{j}" for j in range(self.covariates)] + ["offset(log(exposure))"]
        return "y ~ " + " + ".join(
            filter(None, [*terms, "f" * bool(self.levels), self.random_terms])
        )


WORKLOADS = {
    "nb_glm": Workload("nb2", 1_000_000, 20),
    "pln_glm": Workload("pln", 100_000, 10),
    "nb_intercept": Workload("nb2", 100_000, 10, "(1 | g)"),
    "pln_intercept": Workload("pln", 100_000, 10, "(1 | g)"),
    "nb_slope": Workload("nb2", 100_000, 10, "(1 + x0 | g)", rows_per_group=50),
    "nb_nested": Workload("nb2", 100_000, 10, "(1 | region/g)"),
    "nb_crossed": Workload("nb2", 100_000, 10, "(1 | g) + (1 | item)", rows_per_group=50),
    "nb_100_rows": Workload("nb2", 100, 3),
    "nb_1e4_rows": Workload("nb2", 10_000, 10),
    "nb_sparse": Workload("nb2", 100_000, 10, intercept=-2.6),
    "nb_large": Workload("nb2", 100_000, 10, intercept=8.9),
    "nb_factor": Workload("nb2", 100_000, 10, levels=300),
    "poisson_glm": Workload("poisson", 100_000, 10),
    "nb1_glm": Workload("nb1", 100_000, 10),
    "pig_glm": Workload("pig", 100_000, 10),
    "zinb_glm": Workload("nb2", 100_000, 10, extra_zeros=0.2),
    "poisson_intercept": Workload("poisson", 100_000, 10, "(1 | g)"),
    "nb_sparse_intercept": Workload("nb2", 100_000, 10, "(1 | g)", intercept=-2.7),
    "nb_large_intercept": Workload("nb2", 100_000, 10, "(1 | g)", intercept=8.8),
    "nb_unequal_intercept": Workload("nb2", 100_000, 10, "(1 | g)", imbalance=2.5),
}


def draw_counts(rng: np.random.Generator, family: str, log_rate: np.ndarray) -> np.ndarray:
    if family == "poisson":
        return rng.poisson(np.exp(log_rate))
    if family == "nb1":
        return rng.poisson(rng.gamma(np.exp(log_rate) / 1.5, 1.5))
    if family == "pig":
        return rng.poisson(np.exp(log_rate) * rng.wald(1, 2, log_rate.shape))
    if family == "nb2":
        return rng.poisson(np.exp(log_rate) * rng.gamma(2.0, 0.5, log_rate.shape))
    return rng.poisson(np.exp(log_rate + rng.normal(0, 0.7, log_rate.shape)))


def simulate(rng: np.random.Generator, workload: Workload, scale: float) -> pd.DataFrame:
    rows = round(workload.rows * scale)
    x = rng.normal(size=(rows, workload.covariates)).round(5)
    table = pd.DataFrame(x, columns=[f"x{j}" for j in range(workload.covariates)])
    table["exposure"] = rng.uniform(0.5, 2, rows).round(3)
    log_rate = (
        workload.intercept
        + x @ rng.normal(0, 0.15, workload.covariates)
        + np.log(table["exposure"].to_numpy())
    )

    def add_effect(name: str, level: np.ndarray, sd: float) -> np.ndarray:
        table[name] = np.char.add(name, level.astype(str))
        return rng.normal(0, sd, level.max() + 1)[level]

    if workload.random_terms:
        groups = rows // workload.rows_per_group
        share = rng.lognormal(0, workload.imbalance, groups)  # unbalanced groups, as in real data
        group = rng.choice(groups, rows, p=share / share.sum())
        intercept = add_effect("g", group, 0.5)
        log_rate += intercept
        if "x0 |" in workload.random_terms:
            log_rate += x[:, 0] * (0.2 * intercept + rng.normal(0, 0.2, groups)[group])
        if "region" in workload.random_terms:
            log_rate += add_effect("region", group // 20, 0.4)
        if "item" in workload.random_terms:
            log_rate += add_effect("item", rng.integers(0, workload.items, rows), 0.3)
    if workload.levels:
        log_rate += add_effect("f", rng.integers(0, workload.levels, rows), 0.3)
    table["y"] = draw_counts(rng, workload.family, log_rate)
    if workload.extra_zeros:
        table["y"] *= rng.random(rows) > workload.extra_zeros
    return table


def many_responses(rng: np.random.Generator, responses: int) -> tuple[pd.DataFrame, np.ndarray]:
    """NB2 responses on one 200-row design, with a wide range of means and dispersions."""
    rows = 200
    design = pd.DataFrame(
        {
            "treated": np.arange(rows) % 2,
            "x0": rng.normal(size=rows).round(5),
            "x1": rng.normal(size=rows).round(5),
            "exposure": rng.lognormal(0, 0.3, rows).round(3),
        }
    )
    slopes = rng.normal(0, 0.3, (3, responses))
    log_mean = rng.normal(2, 2, responses) + design[["treated", "x0", "x1"]].to_numpy() @ slopes
    alpha = rng.lognormal(-1.5, 1, responses)
    rate = (
        design[["exposure"]].to_numpy()
        * np.exp(log_mean)
        * rng.gamma(1 / alpha, alpha, log_mean.shape)
    )
    return design, rng.poisson(rate)


def write_many_responses(rng: np.random.Generator, folder: Path, scale: float) -> None:
    design, counts = many_responses(rng, round(10_000 * scale))
    design.to_csv(folder / "many_design.csv", index=False)
    pd.DataFrame(counts).add_prefix("y").to_csv(folder / "many_counts.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", nargs="*", default=[*WORKLOADS, "many"])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for index, (name, workload) in enumerate(WORKLOADS.items()):
        if name in args.only:
            rng = np.random.default_rng([args.seed, index])
            simulate(rng, workload, args.scale).to_csv(args.folder / f"{name}.csv", index=False)
    if "many" in args.only:
        write_many_responses(
            np.random.default_rng([args.seed, len(WORKLOADS)]), args.folder, args.scale
        )
    models = {
        name: {"formula": w.formula, "family": w.family}
        | ({"zero_inflation": "~ 1"} if w.extra_zeros else {})
        for name, w in WORKLOADS.items()
    }
    (args.folder / "workloads.json").write_text(json.dumps(models, indent=1))


if __name__ == "__main__":
    main()
