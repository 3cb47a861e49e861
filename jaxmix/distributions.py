"""The laws as NumPyro distributions, under the same names and with the same constructors."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from jaxmix.laws import gamma_poisson, poisson, poisson_lognormal
from jaxmix.laws.base import CountLaw

__all__ = ["GammaPoisson", "LawDistribution", "Poisson", "PoissonLogNormal", "from_law"]


class LawDistribution(Distribution):
    """Any `CountLaw` as a NumPyro distribution. What NumPyro does not name is read from `law`."""

    support = constraints.nonnegative_integer
    has_rsample = False
    pytree_data_fields = ("law",)

    def __init__(self, law: CountLaw, *, validate_args: bool | None = None) -> None:
        if not isinstance(law, CountLaw):
            raise TypeError(f"Expected a jaxmix law, not {type(law).__name__}.")
        # With leaves of one rank, the axis that `vmap` or `scan` stacks in front lines up in all.
        rank = len(law.batch_shape)
        self.law = jax.tree.map(lambda leaf: jax.lax.broadcast_to_rank(leaf, rank), law)
        super().__init__(law.batch_shape, validate_args=validate_args)

    def __getattr__(self, name: str) -> Any:
        if name == "law" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.law, name)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.law.batch_shape

    @property
    def mean(self) -> Array:
        return self.law.mean

    @property
    def variance(self) -> Array:
        return self.law.variance

    def log_prob(self, value: ArrayLike, intermediates: list | None = None) -> Array:
        if self._validate_args:
            self._validate_sample(value)
        return self.law.log_prob(value)

    def sample(self, key: Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        if key is None:
            raise ValueError("Sampling needs a key: run the model under `numpyro.handlers.seed`.")
        return self.law.sample(key, sample_shape)


def from_law(law: CountLaw, *, validate_args: bool | None = None) -> LawDistribution:
    """The NumPyro distribution of any law, your own included."""
    return LawDistribution(law, validate_args=validate_args)


class _NamedDistribution(LawDistribution):
    """Takes the arguments of its `law_type`."""

    law_type: ClassVar[Callable[..., CountLaw]]

    def __init__(self, *, validate_args: bool | None = None, **parameters: ArrayLike) -> None:
        super().__init__(type(self).law_type(**parameters), validate_args=validate_args)


def _constructor(make_law: Callable[..., CountLaw]) -> Any:
    """One of a law's other constructors, as a class method of its distribution."""

    def construct(cls: Any, *, validate_args: bool | None = None, **parameters: ArrayLike) -> Any:
        distribution = cls.__new__(cls)
        LawDistribution.__init__(distribution, make_law(**parameters), validate_args=validate_args)
        return distribution

    construct.__doc__ = make_law.__doc__
    return classmethod(construct)


class Poisson(_NamedDistribution):
    """`Poisson(mean=)`, or `log_mean=`."""

    law_type = poisson.Poisson


class GammaPoisson(_NamedDistribution):
    """The negative binomial: `GammaPoisson(mean=, dispersion=)`, or either as a logarithm."""

    law_type = gamma_poisson.GammaPoisson
    from_shape_rate = _constructor(law_type.from_shape_rate)
    from_shape_scale = _constructor(law_type.from_shape_scale)
    from_success_prob = _constructor(law_type.from_success_prob)


class PoissonLogNormal(_NamedDistribution):
    """`PoissonLogNormal(mean=, dispersion=)`, or either as a logarithm."""

    law_type = poisson_lognormal.PoissonLogNormal
    from_log_rate = _constructor(law_type.from_log_rate)
