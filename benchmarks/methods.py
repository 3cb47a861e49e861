"""What one does with a fit, beside statsmodels."""

import argparse
import json
import sys
from collections.abc import Iterator

from benchmarks.fits import output
from benchmarks.timing import Timing, duration, print_table, versus


def _rows(options: argparse.Namespace) -> Iterator[list[str]]:
    for rows in (100, 10**6):
        peer, ours = (
            json.loads(output(python, "-m", "benchmarks.time_methods", library, rows, options.seed))
            for python, library in ((options.peers, "statsmodels"), (sys.executable, "jaxmix"))
        )
        for name in ours:
            own, theirs = Timing(*ours[name]), Timing(*peer[name]).warm
            yield [name, f"{rows:,}", duration(theirs), versus(own.warm, theirs), own.first_call]


def run(options: argparse.Namespace) -> None:
    print_table(
        "After a fit", ("Call", "Rows", "statsmodels", "Warm", "First call"), _rows(options)
    )
