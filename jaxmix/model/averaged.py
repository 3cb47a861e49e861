"""The law of a row in a new group: the family's law, averaged over normal shifts of its predictors."""

__lazy_modules__ = ["scipy.special"]

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from jaxmix.model.design import Linear
from jaxmix.model.families import Family
from jaxmix.numerics.arrays import Numbers
from jaxmix.numerics.chunks import map_in_chunks
from jaxmix.numerics.logspace import from_smaller


def _trapezoid(size: int) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.linspace(-6, 6, size)
    return nodes, np.exp(-(nodes**2) / 2)


# Each rule, by the largest ratio of the shift's SD to the law's own width (on the log scale) at
# which it keeps a tail of 2.5 % to about three digits.
RULES = {
    0.15: hermegauss(2),
    0.45: hermegauss(4),
    0.9: hermegauss(8),
    1.8: _trapezoid(21),
    4.5: _trapezoid(51),
    14.0: _trapezoid(151),
}
LARGEST_RATIO = max(RULES)
NODES = np.concatenate([nodes for nodes, _ in RULES.values()])
LOG_WEIGHTS = np.concatenate([np.log(weights / weights.sum()) for _, weights in RULES.values()])
STARTS = np.cumsum([0, *(len(nodes) for nodes, _ in RULES.values())])

# For a shift in the log dispersion, which turns a probability slowly: to 1e-4 at an SD of 2.
DISPERSION_NODES, DISPERSION_WEIGHTS = _trapezoid(17)


def averaged_logit(logit: Numbers, sd: Numbers) -> np.ndarray:
    """The logit of the average probability. A zero model is linear in that, so nothing else changes."""
    # The trapezoid rule's error is exp(-2π² / (sd * step)), and a rare event's mass is `sd` out.
    reach, step = 6.5 + min(sd.max(), 4), 1 / np.clip(sd.max(), 1.2, 50)
    nodes = np.linspace(-reach, reach, int(2 * reach / step) + 2)
    yes, no = (
        sum(np.exp(-x * x / 2) * expit(own + sd * x) for x in nodes) for own in (logit, -logit)
    )
    with np.errstate(divide="ignore"):
        return np.where(sd > 0, np.log(yes) - np.log(no), logit)


class Averaged(eqx.Module):
    """A vector of such laws, with as much of a `CountLaw` as quantiles and residuals need."""

    family: Family = eqx.field(static=True)
    linear: Linear
    sd: Float[Numbers, " rows"]  # of the log mean
    dispersion_sd: Float[Numbers, " rows"] | None = None  # of the log dispersion
    rule: Int[Numbers, " #rows"] = len(RULES) - 1

    @classmethod
    def for_ratio(
        cls,
        family: Family,
        linear: dict[str, Numbers],
        sd: Numbers,
        dispersion_sd: Any,
        ratio: Numbers,
    ) -> Self:
        """With the cheapest rule that serves each row."""
        return cls(family, linear, sd, dispersion_sd, np.searchsorted(list(RULES)[:-1], ratio))

    @property
    def mean(self) -> Array:
        return jnp.exp(self._average(lambda law: jnp.log(law.mean), tilt=1))

    @property
    def variance(self) -> Array:
        log_square = self._average(lambda law: jnp.log(law.variance + law.mean**2), tilt=2)
        return jnp.exp(log_square) - self.mean**2

    def log_prob(self, count: Array) -> Array:
        return self._average(lambda law, count: law.log_prob(count), count)

    def log_tails(self, count: Array) -> tuple[Array, Array]:
        return from_smaller(*self._average(lambda law, count: law.log_tails(count), count))

    def _average(self, log_of: Callable[..., Any], *args: Array, tilt: int = 0) -> Any:
        """The log of the average of exp(log_of(law, *args)), which grows like the mean to the `tilt`."""

        def chunk(own: Averaged, *args: Array) -> Any:
            start, size = (jnp.take(x, own.rule) for x in (STARTS, np.diff(STARTS)))

            layers = 1 if own.dispersion_sd is None else len(DISPERSION_NODES)

            @jax.jit  # so that finding its shapes and calling it trace it only once
            def term(step: Array) -> Any:
                i, layer = divmod(step, layers)
                node, log_weight = (jnp.take(x, start + i % size) for x in (NODES, LOG_WEIGHTS))
                x = node + tilt * own.sd
                linear = own.linear | {"mean": own.linear["mean"] + own.sd * x}
                log_weight = jnp.where(i < size, log_weight + (node**2 - x**2) / 2, -jnp.inf)
                if own.dispersion_sd is not None:
                    x = jnp.take(DISPERSION_NODES, layer) + tilt / 2 * own.dispersion_sd
                    linear["dispersion"] += own.dispersion_sd * x
                    log_weight -= x**2 / 2 + np.log(DISPERSION_WEIGHTS.sum())
                return jax.tree.map(
                    lambda log: log + log_weight, log_of(own.family.law(linear), *args)
                )

            def add(i: Array, total: Any) -> Any:
                return jax.tree.map(jnp.logaddexp, total, term(i))

            zero = jnp.zeros((), size.dtype)
            empty = jax.tree.map(lambda x: jnp.full_like(x, -jnp.inf), jax.eval_shape(term, zero))
            return jax.lax.fori_loop(zero, layers * size.max(initial=0), add, empty)

        return map_in_chunks(chunk, self, *args)
