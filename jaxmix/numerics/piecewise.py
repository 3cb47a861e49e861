"""Piecewise polynomials in two variables, differentiable to any order."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Float, Int
from numpy.polynomial import chebyshev, polynomial

from jaxmix.numerics.special import horner

FLOAT32_MANTISSA_BITS = 23
SAMPLES_PER_CELL = 12


@dataclasses.dataclass(frozen=True)
class Axis:
    """Cells that widen away from 0, as the gaps between floating-point numbers do.

    `|x| + unit` is cut into `2**bits` equal cells between consecutive powers of two, so a cell's
    number is the leading bits of that float: finding it takes no search and no logarithm.
    """

    unit: float
    bits: int
    octaves_below: int
    octaves_above: int

    @property
    def edges(self) -> Float[np.ndarray, " cells+1"]:
        number = np.arange(-self.octaves_below << self.bits, (self.octaves_above << self.bits) + 1)
        octave, within = np.divmod(abs(number), 2**self.bits)
        return np.sign(number) * self.unit * (2.0**octave * (1 + within / 2**self.bits) - 1)

    def locate(self, x: Float[Array, "*batch"]) -> tuple[Int[Array, "*batch"], Array, Array]:
        """The cell of `x`, its distance from that cell's centre, and the cell's width."""
        dropped = FLOAT32_MANTISSA_BITS - self.bits
        first = int(np.float32(self.unit).view(np.int32)) >> dropped
        below, above = self.octaves_below << self.bits, self.octaves_above << self.bits
        negative = x < 0
        raw = lax.bitcast_convert_type((abs(x) + self.unit).astype(jnp.float32), jnp.int32)
        # The clip keeps the outer edges, and NaN, inside the table.
        last = lax.select(negative, jnp.full_like(raw, below - 1), jnp.full_like(raw, above - 1))
        outward = jnp.clip((raw >> dropped) - first, 0, last)
        inner, outer = (
            lax.bitcast_convert_type(edge << dropped, jnp.float32).astype(x.dtype)
            for edge in (first + outward, first + outward + 1)
        )
        centre = 0.5 * (inner + outer) - self.unit
        cell = jnp.where(negative, below - 1 - outward, below + outward)
        return cell, x - jnp.where(negative, -centre, centre), outer - inner


@dataclasses.dataclass(frozen=True, eq=False)
class PiecewisePolynomial:
    """One polynomial of bounded total degree for each cell of a grid."""

    x_axis: Axis
    y_axis: Axis
    powers: Float[np.ndarray, "degree+1 degree+1 x_cells y_cells"]

    @classmethod
    def from_chebyshev(
        cls, x_axis: Axis, y_axis: Axis, series: np.ndarray, degree: int
    ) -> "PiecewisePolynomial":
        """Truncate what `chebyshev_series` returned, and expand it about each cell's centre."""
        order = np.arange(degree + 1)
        kept = (
            series[: degree + 1, : degree + 1] * (order[:, None] + order <= degree)[..., None, None]
        )
        change = np.zeros((degree + 1, degree + 1))
        for n in order:
            change[: n + 1, n] = chebyshev.cheb2poly(np.eye(n + 1)[n])
        x_scale, y_scale = (
            (2 / np.diff(axis.edges)) ** order[:, None] for axis in (x_axis, y_axis)
        )
        powers = np.einsum("ia,jb,abxy->ijxy", change, change, kept, optimize=True)
        return cls(x_axis, y_axis, powers * x_scale[:, None, :, None] * y_scale[:, None, :])

    @functools.cached_property
    def partials(self) -> tuple["PiecewisePolynomial", ...]:
        """The derivatives in x and in y.

        Each is a table of its own: XLA writes to memory every lookup that two results share.
        """
        size = max(len(self.powers) - 1, 1)
        derivatives = (polynomial.polyder(self.powers, axis=axis)[:size, :size] for axis in (0, 1))
        return tuple(dataclasses.replace(self, powers=powers) for powers in derivatives)

    def __call__(self, x: Array, y: Array) -> Array:
        """The value at points inside the grid."""
        return _evaluate(self, x, y)


def chebyshev_series(
    function: Callable[[np.ndarray, float], np.ndarray], x_axis: Axis, y_axis: Axis
) -> Float[np.ndarray, "x_order y_order x_cells y_cells"]:
    """Interpolate `function(many x, one y)` in each cell."""
    points = chebyshev.chebpts1(SAMPLES_PER_CELL)
    x, y = (
        axis.edges[:-1] + np.diff(axis.edges) * (1 + points[:, None]) / 2
        for axis in (x_axis, y_axis)
    )
    values = np.array([function(x.ravel(), one) for one in y.ravel()]).reshape(y.shape + x.shape)
    solve = np.linalg.inv(chebyshev.chebvander(points, SAMPLES_PER_CELL - 1))
    return np.einsum("ia,jb,byax->ijxy", solve, solve, values, optimize=True)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
@functools.partial(jax.jit, static_argnums=0)
def _evaluate(table: PiecewisePolynomial, x: Array, y: Array) -> Array:
    x_cell, x_offset, x_width = table.x_axis.locate(x)
    y_cell, y_offset, _ = table.y_axis.locate(y)
    size, _, _, y_cells = table.powers.shape
    index = (x_cell * y_cells + y_cell)[..., None]
    one_element = lax.GatherDimensionNumbers((), (0,), (0,))

    def coefficient(i: int, j: int) -> Array:
        column = (table.powers[i, j] * np.diff(table.x_axis.edges)[:, None]).ravel().astype(x.dtype)
        return lax.gather(column, index, one_element, (1,), mode="promise_in_bounds")

    rows = [horner([coefficient(i, j) for j in range(size - i)], y_offset) for i in range(size)]
    # XLA never repeats a division, so ending on one keeps all the lookups in a single loop.
    # Otherwise it copies the sum into each of its users and stores every lookup: 5 times slower.
    return horner(rows, x_offset) / x_width


@functools.partial(_evaluate.defjvp, symbolic_zeros=True)
def _evaluate_jvp(table: PiecewisePolynomial, point: tuple, tangents: tuple) -> tuple[Array, Array]:
    terms = [
        partial(*point) * tangent
        for partial, tangent in zip(table.partials, tangents, strict=True)
        if not isinstance(tangent, SymbolicZero)
    ]
    return table(*point), sum(terms[1:], terms[0])
