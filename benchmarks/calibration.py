"""How often `check` cries wolf, and how often it catches a wrong model."""

import argparse
import functools
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

import jaxmix as jm
from benchmarks.timing import print_table

NULL_SETS, WRONG_SETS = 400, 50
GROUPS, GROUP_SD, DISPERSION, SCALE, EXTRA_ZEROS = 40, 0.6, 0.7, 1.1, 0.15
# The law of the data, the family fitted, the share of extra zeros, and whether a grouping is left out.
FAULTS = {
    "NB2 fitted as Poisson": ("nb2", "poisson", 0, False),
    "NB2 fitted as PLN": ("nb2", "pln", 0, False),
    "PLN fitted as NB2": ("pln", "nb2", 0, False),
    "15 % extra zeros": ("nb2", "nb2", EXTRA_ZEROS, False),
    "A grouping left out": ("nb2", "nb2", 0, True),
}
Rng = np.random.Generator


def _synthetic(
    rng: Rng,
    rows: int,
    mean: float,
    grouped: bool,
    law: str = "nb2",
    family: str = "nb2",
    zeros: float = 0,
    forgotten: bool = False,
) -> jm.Fit:
    x, (g, other) = rng.normal(size=rows), (rng.permutation(rows) % GROUPS for _ in range(2))
    effects = rng.normal(-(GROUP_SD**2) / 2, GROUP_SD, (2, GROUPS))
    rate = mean * np.exp(0.3 * x + grouped * effects[0, g] + forgotten * effects[1, other])
    rate *= (
        rng.gamma(1 / DISPERSION, DISPERSION, rows)
        if law == "nb2"
        else rng.lognormal(-(SCALE**2) / 2, SCALE, rows)
    )
    data = {
        "y": rng.poisson(rate) * (rng.random(rows) >= zeros),
        "x": x,
        "g": g,
        "other": other.astype(str),
    }
    return jm.fit("y ~ x" + " + (1 | g)" * grouped, data, family=family)


def _on_design(
    load: Callable[[], pd.DataFrame], formula: str, family: str
) -> Callable[[Rng], jm.Fit]:
    """Fits to data that are drawn, with new group effects, from the fit to the real data."""
    data, truth = load(), jm.fit(formula, load(), family=family)

    def refit(rng: Rng) -> jm.Fit:
        counts = truth.simulate(draws=1, groups="new", seed=rng.integers(2**31))[0]
        return jm.fit(formula, data.assign(**{formula.split()[0]: counts}), family=family)

    return refit


def _alarms(make_fit: Callable[[Rng], jm.Fit], sets: int, rng: Rng) -> str:
    with warnings.catch_warnings(action="ignore", category=jm.DataWarning):
        return f"{100 * np.mean([not make_fit(rng).check(seed=seed).ok for seed in range(sets)]):.1f} %"


def _false_alarms(rng: Rng) -> Iterator[list[str]]:
    synthetic = functools.partial(functools.partial, _synthetic)
    seizures = "seizures ~ log_baseline * treatment + log_age + (1 | patient)"
    designs = {
        "NB2, 80 rows, mean 3": synthetic(rows=80, mean=3, grouped=False),
        "NB2, 1,000 rows, mean 10": synthetic(rows=1000, mean=10, grouped=False),
        "NB2, 1,000 rows in 40 groups, mean 1": synthetic(rows=1000, mean=1, grouped=True),
        "PLN, 80 rows in 40 groups, mean 3": synthetic(
            rows=80, mean=3, grouped=True, law="pln", family="pln"
        ),
        "NB2 on the grouse design, nested": _on_design(
            jm.datasets.grouse_ticks, "ticks ~ year + altitude + (1 | location/brood)", "nb2"
        ),
        "Poisson on the epilepsy design": _on_design(jm.datasets.epilepsy, seizures, "poisson"),
    }
    for name, make_fit in designs.items():
        yield [name, _alarms(make_fit, NULL_SETS, rng)]


def _power(rng: Rng) -> Iterator[list[str]]:
    for name, (law, family, zeros, forgotten) in FAULTS.items():
        fault = functools.partial(
            _synthetic, rows=1000, law=law, family=family, zeros=zeros, forgotten=forgotten
        )
        settings = [(10, False), (10, True), (1, False)]
        yield [
            name,
            *(
                _alarms(functools.partial(fault, mean=m, grouped=g), WRONG_SETS, rng)
                for m, g in settings
            ),
        ]


def run(options: argparse.Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    print_table(
        f"False alarms in {NULL_SETS} data sets",
        ("The true and fitted model", "Not `ok`"),
        _false_alarms(rng),
    )
    header = "Fault", "Mean 10", "Mean 10, 40 groups", "Mean 1"
    print_table(f"Power in {WRONG_SETS} data sets of 1,000 rows", header, _power(rng))
