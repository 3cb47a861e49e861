"""The rows' likelihood given the standard effects."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, Information, Loadings, find_loadings, with_effects
from jaxmix.model.design import Design, Linear
from jaxmix.model.regression import CountRegression
from jaxmix.numerics.autodiff import diagonal_jacobian, stored
from jaxmix.numerics.chunks import map_in_chunks

# A node of an integral that is this far out has no mass, and must not overflow.
MAX_PREDICTOR = {"float32": 40.0, "float64": 200.0}


class Inputs(NamedTuple):
    """All that depends on the parameters."""

    linear: Linear  # without the effects
    loadings: Loadings


class Rows(eqx.Module):
    """All that does not."""

    family: Any = eqx.field(static=True)  # its `law` takes the linear predictors
    count: Float[Array, " rows"]
    weight: Float[Array, " rows"]
    terms: tuple[Any, ...]
    solver: Any

    @property
    def parts_with_effects(self) -> list[str]:
        return sorted({term.part for term in self.terms})

    @property
    def parts(self) -> list[str]:
        """Those in which derivatives are taken: the mean, and any other that has effects."""
        return sorted({"mean", *self.parts_with_effects})

    def linear_at(self, inputs: Inputs, effects: Effects) -> Linear:
        return with_effects(inputs.linear, self.terms, inputs.loadings, effects)

    def factorize(self, loadings: Loadings, information: Information) -> Any:
        return self.solver.factorize(self.solver.assemble(self.terms, loadings, information))

    def derivatives(self, linear: Linear, order: int) -> list[Any]:
        """Each row's weighted log-probability, then its derivatives, keyed by a part for each order."""
        return self._expand(lambda log_prob: log_prob, linear, order)

    def slopes(self, linear: Linear, order: int) -> list[Any]:
        """The same for a pair: that log-probability, and its slope in every part of the model."""
        # The slopes are innermost, where a kernel's own rule gives them most cheaply.
        return self._expand(lambda f: lambda x: diagonal_jacobian(f, x), linear, order)

    def _expand(self, wrap: Callable[..., Any], linear: Linear, order: int) -> list[Any]:
        def chunk(count: Array, weight: Array, linear: Linear) -> list[Any]:
            function = wrap(lambda linear: self.family.law(linear).log_prob(count))
            found = _derivatives(function, linear, self.parts, order)
            return jax.tree.map(lambda x: stored(weight * x), found)

        return map_in_chunks(chunk, self.count, self.weight, linear)


def split(model: CountRegression, design: Design) -> tuple[Rows, Inputs]:
    rows = Rows(model.family, design.count, design.weight, design.terms, design.solver)
    loadings = find_loadings(design.terms, model.group_factors)
    return rows, Inputs(finite(model.linear(design.predictors)), loadings)


def finite(linear: Linear) -> Linear:
    """A row with no exposure has no weight, but its log-probability must still be finite."""
    return {part: jnp.where(x == -jnp.inf, 0, x) for part, x in linear.items()}


def capped(predictor: Array) -> Array:
    return jnp.minimum(predictor, MAX_PREDICTOR[predictor.dtype.name])


def convex(information: Information) -> Information:
    """A stand-in that curves no row upward, as zero inflation or a dispersion can."""
    return {
        p: {q: jnp.maximum(x, 0) if p == q else jnp.zeros_like(x) for q, x in own.items()}
        for p, own in information.items()
    }


def _derivatives(function: Any, linear: Linear, parts: list[str], order: int) -> list[Any]:
    if order == 0:
        return [function(linear)]

    def along(part: str) -> tuple[list, list]:
        def lower(x: Array) -> list[Any]:
            return _derivatives(function, linear | {part: x}, parts, order - 1)

        return jax.jvp(lower, (linear[part],), (jnp.ones_like(linear[part]),))

    found = {part: along(part) for part in parts}
    return [*found["mean"][0], {part: slopes[-1] for part, (_, slopes) in found.items()}]
