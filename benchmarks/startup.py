"""From a new process to the summary of a small fit, against importing what jaxmix is built on."""

import argparse
import functools
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.fits import SEIZURES, output
from benchmarks.timing import duration, print_table, race

BASE = "import jax, pandas, formulaic, equinox, optax"
PEAK = "from benchmarks.memory import peak_megabytes; print(round(peak_megabytes()))"
CACHE = """import jax
jax.config.update("jax_compilation_cache_dir", {!r})
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
"""


def _summary(family: str, groups: str = "") -> str:
    fit = f"jm.fit({SEIZURES + groups!r}, jm.datasets.epilepsy(), family={family!r})"
    return f"import jaxmix as jm; print({fit}.summary())"


CASES = {
    "`import jaxmix`": "import jaxmix",
    "NB2": _summary("nb2"),
    "PLN": _summary("pln"),
    "NB2 with groups": _summary("nb2", " + (1 | patient)"),
    "PLN with groups": _summary("pln", " + (1 | patient)"),
}


def _rows(cache: str) -> Iterator[list[str]]:
    for name, code in CASES.items():
        codes = BASE, code, CACHE.format(cache) + code
        base, *ours = race(
            [functools.partial(output, sys.executable, "-c", x) for x in codes], 0, 2
        )
        times = (
            f"{duration(timing.warm)} ({timing.warm / base.warm:.1f} times)" for timing in ours
        )
        peak = output(sys.executable, "-c", f"{code}\n{PEAK}").split()[-1]
        yield [name, duration(base.warm), *times, peak]


def run(options: argparse.Namespace) -> None:
    header = "To", "The imports alone", "jaxmix", "With JAX's cache on disk", "Peak MB"
    with tempfile.TemporaryDirectory() as cache:
        print_table("From a new process", header, _rows(cache))
