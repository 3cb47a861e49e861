"""Print each of jaxmix's times beside its peer's. docs/speed.md says how to install the peers."""

import argparse
import os
import sys
import tempfile

from benchmarks import (
    calibration,
    checks,
    coverage,
    fits,
    generated,
    growth,
    kernels,
    many,
    maxima,
    methods,
    moments,
    nuts,
    sparse,
    startup,
    structured,
    tails,
    training,
)
from benchmarks.timing import print_machine

SUITES = {
    "fits": fits,
    "structured": structured,
    "growth": growth,
    "startup": startup,
    "methods": methods,
    "many": many,
    "coverage": coverage,
    "sparse": sparse,
    "maxima": maxima,
    "kernels": kernels,
    "generated": generated,
    "moments": moments,
    "tails": tails,
    "nuts": nuts,
    "training": training,
    "checks": checks,
    "calibration": calibration,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--seed", type=int, default=1, help="of the data; the code was tuned on 0")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has the R peers")
    parser.add_argument(
        "--bioconductor", default="Rscript", help="one that has glmGamPoi and edgeR"
    )
    options = parser.parse_args()

    print_machine(options.seed)
    # So that a first call compiles.
    with tempfile.TemporaryDirectory() as store:
        os.environ["JAXMIX_CACHE"] = store
        for name in options.only:
            SUITES[name].run(options)


if __name__ == "__main__":
    main()
