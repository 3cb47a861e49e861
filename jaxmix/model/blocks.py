"""A function of each row, taken in blocks whose few sizes share their programs."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxmix.threads import block_size, in_threads

LEAST_BLOCK, MOST_BLOCK = (
    2**10,
    2**16,
)  # a call costs as much as the first; the second fits the cache


def by_blocks(
    function: Callable[..., Any], *args: Any, least: int = LEAST_BLOCK, most: int = MOST_BLOCK
) -> Any:
    """`function(*args)` on the host. Each array has an entry for every row, or one for them all."""
    args = jax.device_get(args)
    (rows,) = np.broadcast_shapes(*map(np.shape, jax.tree.leaves(args)))
    size = block_size(rows, least, most)

    def of_block(start: int) -> Any:
        def cut(x: Any) -> Any:
            is_shared = np.ndim(x) == 0 or (len(x) == 1 and rows > 1)
            return x if is_shared else np.resize(x[start : start + size], size)

        return jax.device_get(function(*jax.tree.map(cut, args)))

    blocks = list(in_threads(of_block, range(0, max(rows, 1), size)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *blocks)
