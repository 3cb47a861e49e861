"""The rows' likelihood given the group effects, which are scaled to be independent and N(0, 1)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmix.likelihood.elimination import Effects, Groups, Loadings, to_rows
from jaxmix.likelihood.rows import Linear
from jaxmix.model.design import Design
from jaxmix.model.families import Family
from jaxmix.model.regression import CountRegression
from jaxmix.numerics.autodiff import diagonal_jacobian, stored
from jaxmix.numerics.chunks import map_in_chunks


class Inputs(NamedTuple):
    """All that depends on the parameters."""

    linear: Linear  # without the group effects
    loadings: Loadings


class Rows(eqx.Module):
    """All that does not."""

    family: Family = eqx.field(static=True)
    count: Float[Array, " rows"]
    weight: Float[Array, " rows"]
    groups: Groups

    def linear_at(self, inputs: Inputs, effects: Effects) -> Linear:
        return inputs.linear | {
            "mean": inputs.linear["mean"] + to_rows(self.groups, inputs.loadings, effects)
        }

    def evaluate(
        self, linear: Linear, orders: tuple[int, ...], *, with_slopes: bool = False
    ) -> Any:
        """These derivatives, in the log mean, of each row's weighted log-probability.

        `with_slopes` adds, for each part, their slopes in its predictor.
        """
        parts = sorted(linear)

        def chunk(count: Array, weight: Array, *predictors: Array) -> Any:
            def derivatives(*predictors: Array) -> list[Array]:
                linear = dict(zip(parts, predictors, strict=True))
                log_prob = lambda x: self.family.law(linear | {"mean": x}).log_prob(count)  # noqa: E731
                found = _derivatives(log_prob, linear["mean"], max(orders))
                return [stored(weight * found[order]) for order in orders]

            if not with_slopes:
                return derivatives(*predictors)
            values, slopes = diagonal_jacobian(derivatives, *predictors)
            return values, dict(zip(parts, slopes, strict=True))

        return map_in_chunks(chunk, self.count, self.weight, *(linear[part] for part in parts))


def split(model: CountRegression, design: Design) -> tuple[Rows, Inputs]:
    pairs = zip(design.groups, model.group_factors, strict=True)
    loadings = tuple((g.columns.T[:, :, None] * factor.matrix).sum(axis=1) for g, factor in pairs)
    rows = Rows(model.family, design.count, design.weight, design.groups)
    return rows, Inputs(model.linear(design.predictors), loadings)


def _derivatives(function: Any, x: Array, order: int) -> list[Array]:
    if order == 0:
        return [function(x)]
    lower, slopes = jax.jvp(
        lambda x: _derivatives(function, x, order - 1), (x,), (jnp.ones_like(x),)
    )
    return [*lower, slopes[-1]]
