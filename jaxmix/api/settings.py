"""The settings under which a fit and its analyses compute."""

import contextlib
import functools
from collections.abc import Iterator

import jax
from threadpoolctl import ThreadpoolController

_thread_pools = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Float64, no mesh of the caller's, and one thread for BLAS, whose others take XLA's cores."""
    with contextlib.ExitStack() as settings:
        settings.enter_context(jax.enable_x64(True))
        settings.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        if not jax.sharding.get_abstract_mesh().empty:  # `set_mesh` would fail under `jit`
            settings.enter_context(jax.set_mesh(None))
        yield
