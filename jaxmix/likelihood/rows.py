"""Each row's log-probability as a function of its linear predictors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

Linear = dict[str, Array]


def row_derivatives(
    function: Callable[[Linear], Array], linear: Linear
) -> tuple[Array, Linear, dict[tuple[str, str], Array]]:
    """An elementwise function's value, slopes and second derivatives, the last for each pair once."""

    def along(part: str, function: Callable, linear: Linear) -> tuple:
        # One part at a time, so that a kernel can skip the slopes in the others.
        vary = lambda x: function(linear | {part: x})  # noqa: E731
        return jax.jvp(vary, (linear[part],), (jnp.ones_like(linear[part]),))

    parts = sorted(linear)
    slopes, curvatures = {}, {}
    for i, first in enumerate(parts):
        for second in parts[i:]:
            inner = lambda linear, first=first: along(first, function, linear)  # noqa: E731
            (value, slopes[first]), (_, curvatures[first, second]) = along(second, inner, linear)
    return value, slopes, curvatures
