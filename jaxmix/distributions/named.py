"""A distribution for each law, which takes its arguments."""

from collections.abc import Callable
from typing import Any, ClassVar

from jax.typing import ArrayLike
from numpyro.distributions.constraints import dependent, greater_than_eq, nonnegative, unit_interval

from jaxmix.distributions.adapter import LawDistribution, from_law, unwrapped
from jaxmix.laws import (
    censored,
    extra_zeros,
    gamma_poisson,
    outbreak,
    poisson,
    poisson_inverse_gaussian,
    poisson_lognormal,
    poisson_tweedie,
    sums,
    truncated,
    zero_truncated,
)
from jaxmix.laws.base import CountLaw
from jaxmix.laws.from_pgf import from_pgf as law_from_pgf

MIXTURE = {"mean": nonnegative, "dispersion": nonnegative}


class _Named(LawDistribution):
    """Takes the arguments of its `law_type`."""

    law_type: ClassVar[Any]
    spelling: ClassVar[str] = ""  # for those who pass the arguments of NumPyro's like distribution

    def __init__(self, *laws: Any, validate_args: bool | None = None, **parameters: Any) -> None:
        try:
            law = self.law_type(
                *map(unwrapped, laws), **{name: unwrapped(x) for name, x in parameters.items()}
            )
        except TypeError as error:
            raise TypeError(
                f"{str(error).rstrip('.')}. jaxmix spells it {self.__doc__} {self.spelling}".strip()
            ) from None
        super().__init__(law, validate_args=validate_args)


def _constructor(make_law: Callable[..., CountLaw]) -> Any:
    """One of a law's other constructors, as a class method of its distribution."""

    def construct(cls: Any, *, validate_args: bool | None = None, **parameters: ArrayLike) -> Any:
        return cls._of(make_law(**parameters), validate_args=validate_args)

    construct.__name__, construct.__doc__ = make_law.__name__, make_law.__doc__
    return classmethod(construct)


def from_pgf(
    function: Callable[..., Any],
    *parameters: ArrayLike,
    log: bool = False,
    validate_args: bool | None = None,
) -> LawDistribution:
    """The distribution of `jaxmix.from_pgf(function, *parameters, log=log)`."""
    return from_law(law_from_pgf(function, *parameters, log=log), validate_args=validate_args)


class Poisson(_Named):
    """`Poisson(mean=)`, or `log_mean=`."""

    law_type = poisson.Poisson
    arg_constraints = {"mean": nonnegative}
    spelling = "NumPyro's `rate` is `mean=`."


class GammaPoisson(_Named):
    """`GammaPoisson(mean=, dispersion=)`, or either as a logarithm: the negative binomial."""

    law_type = gamma_poisson.GammaPoisson
    arg_constraints = MIXTURE
    spelling = (
        "For NumPyro's `NegativeBinomial2(mean, concentration)`, give `dispersion=1 / concentration`. "
        "For its `GammaPoisson(concentration, rate)`, call "
        "`GammaPoisson.from_shape_rate(shape=concentration, rate=rate)`."
    )
    from_shape_rate = _constructor(law_type.from_shape_rate)
    from_shape_scale = _constructor(law_type.from_shape_scale)
    from_success_prob = _constructor(law_type.from_success_prob)


class PoissonLogNormal(_Named):
    """`PoissonLogNormal(mean=, dispersion=)`, or either as a logarithm."""

    law_type = poisson_lognormal.PoissonLogNormal
    arg_constraints = MIXTURE
    spelling = (
        "For the log rate's mean and SD, call `PoissonLogNormal.from_log_rate(loc=, scale=)`."
    )
    from_log_rate = _constructor(law_type.from_log_rate)


class PoissonInverseGaussian(_Named):
    """`PoissonInverseGaussian(mean=, dispersion=)`, or either as a logarithm."""

    law_type = poisson_inverse_gaussian.PoissonInverseGaussian
    arg_constraints = MIXTURE


class PoissonTweedie(_Named):
    """`PoissonTweedie(mean=, dispersion=, power=)`, or `log_mean=`, `log_dispersion=`, `free_power=`."""

    law_type = poisson_tweedie.PoissonTweedie
    arg_constraints = MIXTURE | {"power": greater_than_eq(1)}


class ZeroInflated(_Named):
    """`ZeroInflated(base, extra_zero_prob=)`, or `extra_zero_logit=`."""

    law_type = extra_zeros.ZeroInflated
    arg_constraints = {"base": dependent, "extra_zero_prob": unit_interval}
    spelling = "NumPyro's `gate` is `extra_zero_prob=`."


class Hurdle(_Named):
    """`Hurdle(base, zero_prob=)`, or `zero_logit=`."""

    law_type = extra_zeros.Hurdle
    arg_constraints = {"base": dependent, "zero_prob": unit_interval}
    spelling = "NumPyro's `gate` is `zero_prob=`."


class ZeroTruncated(_Named):
    """`ZeroTruncated(base)`."""

    law_type = zero_truncated.ZeroTruncated
    arg_constraints = {"base": dependent}


class Sum(_Named):
    """`Sum(a, b, …)`."""

    law_type = sums.Sum
    arg_constraints = {"terms": dependent}

    def __init__(self, *laws: Any, terms: tuple = (), validate_args: bool | None = None) -> None:
        super().__init__(*laws, *terms, validate_args=validate_args)


class Compound(_Named):
    """`Compound(number, each)`."""

    law_type = sums.Compound
    arg_constraints = {"number": dependent, "each": dependent}


class Thinned(_Named):
    """`Thinned(base, keep_prob=)`, or `keep_logit=`."""

    law_type = sums.Thinned
    arg_constraints = {"base": dependent, "keep_prob": unit_interval}


class Truncated(_Named):
    """`Truncated(base, low=, high=)`."""

    law_type = truncated.Truncated
    arg_constraints = dict.fromkeys(["base", "low", "high"], dependent)


class Censored(_Named):
    """`Censored(base, low=, high=)`."""

    law_type = censored.Censored
    arg_constraints = dict.fromkeys(["base", "low", "high"], dependent)


class OutbreakSize(_Named):
    """`OutbreakSize(offspring, initial=1)`."""

    law_type = outbreak.OutbreakSize
    arg_constraints = dict.fromkeys(["offspring", "initial"], dependent)
