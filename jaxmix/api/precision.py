"""The settings under which a fit and its analyses compute."""

import contextlib
import functools
from collections.abc import Iterator

import jax
from threadpoolctl import ThreadpoolController

_thread_pools = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Float64, and one thread for BLAS: between our many small calls, its others take XLA's cores."""
    with jax.enable_x64(True), _thread_pools().limit(limits=1, user_api="blas"):
        yield
