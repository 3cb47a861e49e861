"""What one does with a fit, beside statsmodels."""

import argparse
import json
import sys
from collections.abc import Iterator

from benchmarks.fits import HERE, output
from benchmarks.timing import duration, print_table, versus


def _rows(options: argparse.Namespace) -> Iterator[list[str]]:
    for rows in (100, 10**6):
        peer, ours = (
            json.loads(output(python, HERE / "time_methods.py", library, rows, options.seed))
            for python, library in ((options.peers, "statsmodels"), (sys.executable, "jaxmix"))
        )
        for name, (first, warm) in ours.items():
            theirs = peer[name][1]
            yield [name, f"{rows:,}", duration(theirs), versus(warm, theirs), duration(first)]


def run(options: argparse.Namespace) -> None:
    print_table(
        "After a fit", ("Call", "Rows", "statsmodels", "Warm", "First call"), _rows(options)
    )
