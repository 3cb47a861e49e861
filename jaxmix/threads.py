"""Independent pieces of work, several at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

from jaxmix.progress import progress

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 8  # each holds one piece's memory, and more would mostly wait for the interpreter
RUN_ROWS, LEAST_RUNS = 2**16, 4  # for fewer runs, starting threads takes longer than they save


def in_threads(
    function: Callable[[T], R], pieces: Sequence[T], description: str | None = None
) -> Iterator[R]:
    """The results in order, with a progress bar if it has a description.

    XLA runs a piece that fits the cache on about one core, and leaves the device idle while NumPy works.
    """
    x64, device = jax.enable_x64.value, jax.default_device.value  # a new thread inherits neither

    def run(piece: T) -> R:
        with jax.enable_x64(x64), jax.default_device(device):
            return function(piece)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        results = pool.map(run, pieces)
        yield from progress(results, description, len(pieces)) if description else results


def by_rows(function: Callable[[slice], R], rows: int) -> list[R]:
    """`function` of each run of rows, for NumPy work that one core's memory bandwidth would limit."""
    runs = [slice(start, min(start + RUN_ROWS, rows)) for start in range(0, rows, RUN_ROWS)]
    is_long = len(runs) >= LEAST_RUNS
    return list(in_threads(function, runs) if is_long else map(function, runs))
