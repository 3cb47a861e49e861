"""The likelihood of each group of rows, with the effect that they share integrated out."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_max, segment_sum
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxmix.effects.covariances.diagonal import Diagonal
from jaxmix.effects.solvers.nested import Nested
from jaxmix.effects.terms.grouping import Grouping
from jaxmix.laws.arguments import NONNEGATIVE, as_count, as_floats, check, concrete
from jaxmix.laws.base import CountLaw, check_law
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.laws.poisson import Poisson
from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.integrators.trapezoid import Trapezoid
from jaxmix.model.design import Linear

ERROR = 1e-7  # aimed at; the worst of 2,000 hard groups had a few times that


def grouped_log_prob(
    law: CountLaw, count: ArrayLike, *, group: ArrayLike, num_groups: int, sd: ArrayLike
) -> Float[Array, " num_groups"]:
    """The log-probability of each group's counts, with a random intercept integrated out.

    The rows of a group share one normal effect, which adds to their log mean. In float64, each value
    is right to 1e-6 for SDs up to 5. It works under `jit`, `vmap`, `grad` and `hessian`.

    Args:
        law: Of each row, given an effect of 0. It must have one `log_mean`, as a Poisson mixture has,
            alone or inside a zero model or a truncation.
        count: One for each row.
        group: Each row's group, as an integer from 0 to `num_groups - 1`. The rows may be in any order.
        num_groups: A group with no rows gets 0.
        sd: Of the effects: one for all the groups, or one for each.

    Example:
        ```python
        law = jm.GammaPoisson(mean=[2.0, 3.0, 1.0, 4.0], dispersion=0.5)
        jm.grouped_log_prob(law, [0, 1, 9, 14], group=[0, 0, 1, 1], num_groups=2, sd=0.8)
        ```
    """
    family, num_groups = _Leaves.of(check_law(law)), as_count("num_groups", num_groups, 1)
    check("sd", sd, NONNEGATIVE)
    count, sd, *leaves = as_floats(count, sd, *jax.tree.leaves(law))
    if count.ndim != 1 or law.batch_shape not in ((), (1,), count.shape):
        raise ValueError(
            f"`count` must be a vector, with one law for each row or one for all, but their shapes are "
            f"{count.shape} and {law.batch_shape}. For a further axis, use `jax.vmap`."
        )
    if sd.shape not in ((), (1,), (num_groups,)):
        raise ValueError(f"`sd` must be one number or {num_groups}, but has the shape {sd.shape}.")
    linear = {part: x.reshape(-1) for part, x in zip(family.parts, leaves, strict=True)}
    return _integrate(family, num_groups, linear, count, _codes(group, count, num_groups), sd)


class _Leaves(NamedTuple):
    """A law as a family, whose parts are its leaves."""

    structure: Any
    parts: tuple[str, ...]
    is_inflated: bool  # it may be, for all that is known of it

    @classmethod
    def of(cls, law: CountLaw) -> "_Leaves":
        paths, structure = jax.tree.flatten_with_path(law)
        is_mean = [getattr(path[-1], "name", None) == "log_mean" for path, _ in paths]
        if sum(is_mean) != 1:
            raise TypeError(
                f"The effect adds to a law's `log_mean`, and this {type(law).__name__} has "
                f"{sum(is_mean) or 'none'}. Give it exactly one field of that name."
            )
        return cls(
            structure,
            tuple("mean" if own else str(i) for i, own in enumerate(is_mean)),
            not isinstance(law, PoissonMixture),
        )

    def law(self, linear: dict[str, Array]) -> CountLaw:
        return self.structure.unflatten([linear[part] for part in self.parts])


def _codes(group: Any, count: Array, num_groups: int) -> Array:
    seen = concrete(group)
    codes = jnp.asarray(group) if seen is None else seen
    if codes.size and codes.dtype.kind not in "iu":
        raise TypeError(
            f"`group` must hold integer codes, not {codes.dtype}. `pandas.factorize` makes them."
        )
    if codes.shape != count.shape:
        raise ValueError(f"`group` has the shape {codes.shape}, and `count` {count.shape}.")
    if seen is not None and (wrong := seen[(seen < 0) | (seen >= num_groups)]).size:
        raise ValueError(f"`group` must be from 0 to {num_groups - 1}, but got {wrong[0]}.")
    return jnp.asarray(codes, int)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _integrate(
    family: _Leaves, levels: int, linear: dict[str, Array], count: Array, codes: Array, sd: Array
) -> Array:
    if not len(count):
        return jnp.zeros(levels, count.dtype)
    # No effect changes a row that is impossible, or NaN, or has no mean. It must not spoil the search.
    law = family.law(jax.lax.stop_gradient(linear))
    alone, sd = law.log_prob(count), jnp.broadcast_to(sd, levels)
    is_known = jnp.isfinite(sd) & ((codes >= 0) & (codes < levels)).all()
    is_fixed = ~jnp.isfinite(alone + linear["mean"])
    linear = linear | {"mean": jnp.where(is_fixed, 0, linear["mean"])}
    linear = {part: jnp.where(jnp.isnan(x), 0, x) for part, x in linear.items()}
    count = jnp.where(is_fixed, law.support_ends[0], count)

    weight, sd = (~is_fixed).astype(count.dtype), jnp.where(jnp.isfinite(sd), sd, 0)
    integrate = _of_totals if type(law) is Poisson else _of_rows
    pieces = integrate(family, linear, count, weight, codes, sd)
    pieces = jnp.where(segment_sum(weight, codes, levels) > 0, pieces, 0)
    pieces += segment_sum(jnp.where(is_fixed, alone, 0), codes, levels)
    # A code out of range cannot raise here, and its row must not be lost.
    return pieces * jnp.where(is_known, 1, jnp.nan)


def _of_rows(
    family: _Leaves, linear: Linear, count: Array, weight: Array, codes: Array, sd: Array
) -> Array:
    term = Grouping("mean", np.ones((1, 1)), Diagonal(np.ones(1)), len(sd), codes)
    rows = Rows(family, count, weight, (term,), Nested((term.shape,), (0,), ()))
    start, inputs = jnp.zeros(term.shape, count.dtype), Inputs(linear, ([sd[codes] * weight],))
    return Trapezoid(ERROR).integrate(rows, inputs, (start,)).pieces


def _of_totals(
    family: _Leaves, linear: Linear, count: Array, weight: Array, codes: Array, sd: Array
) -> Array:
    """Given its total, a group of Poisson counts says nothing of its effect. So it is one row."""

    def add(values: ArrayLike) -> Array:
        return segment_sum(weight * values, codes, len(sd))

    total, has_rows = add(count), add(1) > 0
    log_mean = jnp.where(weight > 0, linear["mean"], -jnp.inf)
    most = jax.lax.stop_gradient(jnp.where(has_rows, segment_max(log_mean, codes, len(sd)), 0))
    pooled = most + jnp.log(add(jnp.exp(log_mean - most[codes])) + ~has_rows)
    # Any effect gives the same ratio. At the one that fits the total, no large terms cancel.
    fitting = jnp.log(jnp.maximum(total, 1))
    shifted = jnp.where(weight > 0, linear["mean"] + (fitting - pooled)[codes], 0)
    of_rows, of_total = (
        family.law({"mean": x}).log_prob(y) for x, y in ((shifted, count), (fitting, total))
    )
    own = _of_rows(
        family, {"mean": pooled}, total, has_rows.astype(total.dtype), jnp.arange(len(sd)), sd
    )
    return own + add(of_rows) - of_total * has_rows
