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


def in_threads(function: Callable[[T], R], pieces: Sequence[T], description: str) -> Iterator[R]:
    """The results in order, with a progress bar.

    XLA runs a piece that fits the cache on about one core, and leaves the device idle while NumPy works.
    """
    x64 = jax.enable_x64.value  # a new thread does not inherit it

    def run(piece: T) -> R:
        with jax.enable_x64(x64):
            return function(piece)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        yield from progress(pool.map(run, pieces), description, len(pieces))
