"""Any law as a NumPyro distribution."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.batch_util import vmap_over
from numpyro.distributions.kl import kl_divergence
from numpyro.distributions.util import validate_sample

from jaxmix.laws import summation
from jaxmix.laws.base import CountLaw, check_law, with_rank
from jaxmix.laws.generated.refusals import vouched


class LawDistribution(Distribution):
    """Any `CountLaw` as a NumPyro distribution. What NumPyro does not name is read from `law`."""

    has_rsample = False
    arg_constraints: Any = {"law": constraints.dependent}
    pytree_data_fields: tuple[str, ...] = ("law",)

    def __init_subclass__(cls, **options: Any) -> None:
        cls.pytree_data_fields = ("law",)  # or NumPyro would take the arguments for the fields
        super().__init_subclass__(**options)

    def __init__(self, law: CountLaw, *, validate_args: bool | None = None) -> None:
        check_law(law)
        self.law = with_rank(law, len(law.batch_shape))  # `expand` grows only one leaf
        super().__init__(validate_args=validate_args)

    @classmethod
    def _of(cls, law: CountLaw, *, validate_args: bool | None) -> Self:
        distribution = cls.__new__(cls)
        LawDistribution.__init__(distribution, law, validate_args=validate_args)
        return distribution

    def __getattr__(self, name: str) -> Any:
        if name == "law" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.law, name)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        # A mask fills its gaps from the support, and needs their probability to be above 0.
        least, most = self.law.support_ends
        if most < math.inf:
            return constraints.integer_interval(least, int(most))
        usual = {0: constraints.nonnegative_integer, 1: constraints.positive_integer}
        return usual.get(least) or constraints.integer_greater_than(least)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.law.batch_shape

    @property
    def mean(self) -> Array:
        return self.law.mean

    @property
    def variance(self) -> Array:
        return self.law.variance

    @property
    def mode(self) -> Array:
        return vouched(self.law, summation.mode(self.law), 0, "the mode", is_count=False)

    def entropy(self) -> Array:
        found = summation.expectation(_surprise, self.law)
        return vouched(self.law, found, 0, "the entropy", is_count=False)

    def get_args(self) -> dict[str, Any]:
        """The arguments that would build it again."""
        return {name: getattr(self, name) for name in self.arg_constraints}

    def validate_args(self, strict: bool = True) -> None:
        # A constructor is not strict, and the law's own has just checked all that can be seen.
        if strict:
            super().validate_args(strict)

    def log_prob(self, value: ArrayLike, intermediates: list | None = None) -> Array:
        # For NumPyro's warning alone: the law is -inf off its support, without the cost of a mask.
        validate_sample(lambda *_: 0.0)(self, value)
        return self.law.log_prob(value)

    def cdf(self, value: ArrayLike) -> Array:
        return jnp.exp(self.law.log_cdf(value))

    def icdf(self, q: ArrayLike) -> Array:
        return self.law.icdf(q)

    def expand(self, batch_shape: Sequence[int]) -> Distribution:
        """A plate calls this. NumPyro's own wrapper would hide `cdf` and the law."""
        wrapped = super().expand(batch_shape)
        # But that wrapper lets all the copies of a law share one table.
        if wrapped is self or self.law.is_tabulated:
            return wrapped
        shape = wrapped.batch_shape
        # Only the first leaf, the log mean, grows: a shared dispersion is faster left shared.
        (first, *others), structure = jax.tree.flatten(self.law)
        law = jax.tree.unflatten(structure, [jnp.broadcast_to(first, shape), *others])
        expanded = copy.copy(self)  # which keeps `validate_args`
        LawDistribution.__init__(expanded, law)
        return expanded

    def sample(self, key: Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        if key is None:
            raise ValueError("Sampling needs a key: run the model under `numpyro.handlers.seed`.")
        return self.law.sample(key, sample_shape)


def from_law(law: CountLaw, *, validate_args: bool | None = None) -> LawDistribution:
    """The NumPyro distribution of any law, your own included."""
    return LawDistribution(law, validate_args=validate_args)


def unwrapped(x: Any) -> Any:
    return x.law if isinstance(x, LawDistribution) else x


@kl_divergence.register(LawDistribution, LawDistribution)
def _kl_divergence(p: LawDistribution, q: LawDistribution) -> Array:
    found = summation.expectation(_log_ratio, p.law, q.law)
    return vouched(p.law, found, q.law.log_prob(0), "the KL divergence", is_count=False)


@vmap_over.register
def _vmap_over(distribution: LawDistribution, **axes: Any) -> LawDistribution:
    """A parameter's axis may be given under either of its names, and an inner law's as its own tree."""
    result = copy.copy(distribution)
    result.law = axes.pop("law") if "law" in axes else _law_axes(distribution.law, axes)
    if axes:
        raise TypeError(f"{type(distribution).__name__} has no parameter `{next(iter(axes))}`.")
    return result


def _law_axes(law: CountLaw, axes: dict[str, Any]) -> CountLaw:
    """The law with axes for its leaves. Those that it finds are taken out of `axes`."""
    found = jax.tree.map(lambda _: None, law)
    for name in [x.name for x in dataclasses.fields(law) if not x.metadata.get("static")]:
        bare = name.removeprefix("free_" if name.startswith("free_") else "log_")
        for spelling in {name, bare, name.replace("_logit", "_prob")} & set(axes):
            axis = axes.pop(spelling)
            axis = jax.tree.map(unwrapped, axis, is_leaf=lambda x: isinstance(x, LawDistribution))
            object.__setattr__(found, name, axis)
    return found


def _surprise(_: Array, log_mass: Array) -> Array:
    return -log_mass


def _log_ratio(count: Array, log_mass: Array, other: CountLaw) -> Array:
    return log_mass - other.log_prob(count)
