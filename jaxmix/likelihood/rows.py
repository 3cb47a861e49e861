"""Each row's log-probability as a function of its linear predictors."""

from collections.abc import Callable

from jax import Array

from jaxmix.numerics.autodiff import diagonal_jacobian

Linear = dict[str, Array]


def row_derivatives(
    function: Callable[[Linear], Array], linear: Linear
) -> tuple[Array, Linear, dict[tuple[str, str], Array]]:
    """An elementwise function's value, slopes and second derivatives, the last for each pair once."""
    parts = sorted(linear)

    def with_slopes(function: Callable, linear: Linear) -> tuple:
        value, slopes = diagonal_jacobian(
            lambda *values: function(dict(zip(parts, values, strict=True))),
            *(linear[part] for part in parts),
        )
        return value, dict(zip(parts, slopes, strict=True))

    (value, slopes), second = with_slopes(lambda linear: with_slopes(function, linear), linear)
    return value, slopes, {(a, b): second[a][1][b] for a in parts for b in parts if a <= b}
