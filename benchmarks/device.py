"""The accuracy tests and the benchmarks that need no outside peer, on whatever device is present.

Usage: python -m benchmarks.device [--seed N] [--skip-tests]
"""

import argparse
import functools
import os
import subprocess
import sys
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from benchmarks import growth, kernels, training
from benchmarks.timing import duration, print_machine, print_table, race, versus

ACCURACY_TESTS = "tests/laws/test_accuracy.py", "tests/fitting/test_reference.py"
FITS = "`fit`, 1e7 rows, 20 columns", "`fit`, 1e6 rows in 1e5 groups", "`fit_many`, 1e5 responses"


def _kernels(seed: int) -> Iterator[list[str]]:
    # NumPyro's scratch memory, at 520 bytes a count, sets the largest size.
    for size in (10**6, 10**7 if jax.default_backend() == "cpu" else 10**8):
        for bits in (32, 64):
            with jax.enable_x64(bits == 64):
                functions, arrays = kernels.contenders((size,), (), True, "function", seed)
                # This moves the same bytes: it reads the counts and means, and writes a slope each.
                functions.append(jax.jit(lambda log_mean, _, count: jnp.add(log_mean, count)))
                peer, *ours, copy = race([functools.partial(f, *arrays) for f in functions])
            yield [
                *(f"{size:,}", str(bits), duration(peer.warm)),
                *(versus(timing.warm, peer.warm) for timing in ours),
                " / ".join(f"{copy.warm / timing.warm:.0%}" for timing in ours),
                f"{3 * arrays[0].nbytes / copy.warm / 1e9:,.0f}",
            ]


def _fits(seed: int) -> Iterator[list[str]]:
    for case in FITS:
        make, size = growth.CASES[case]
        (timing,) = race([make(seed, size)], 0, 3)
        yield [case, duration(timing.warm), timing.first_call]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--skip-tests", action="store_true")
    options = parser.parse_args()
    # Otherwise the first process takes most of a GPU's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if not options.skip_tests:
        subprocess.run([sys.executable, "-m", "pytest", "--quiet", *ACCURACY_TESTS], check=True)
    print_machine(options.seed)
    header = "Counts", "Bits", "NumPyro NB", "NB2", "PLN", "Share of bandwidth", "Bandwidth, GB/s"
    print_table("Log-likelihoods with gradients", header, _kernels(options.seed))
    print_table("Fits", ("Call", "Warm", "First call"), _fits(options.seed))
    training.run(options)


if __name__ == "__main__":
    main()
