"""Poisson laws with a random rate: all that follows from the mixing law is derived here."""

import abc
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, PRNGKeyArray

from jaxmix.laws.arguments import Given, as_floats, as_shape, count_and_floats
from jaxmix.laws.base import CountLaw, on_support
from jaxmix.laws.kernel import Kernel
from jaxmix.laws.shape import Shape
from jaxmix.laws.shape_fields import add_shape_fields, check_takes_shapes
from jaxmix.laws.tails import mixture_tails
from jaxmix.numerics.chunks import map_in_chunks
from jaxmix.numerics.logspace import log_any_event
from jaxmix.numerics.positive import Positive
from jaxmix.numerics.sampling import sample_poisson
from jaxmix.numerics.sharding import by_share
from jaxmix.numerics.special import log1p_ratio
from jaxmix.programs.program import program

RARE_COUNTS = 8  # these hold all the positive mass wherever 1 - P(0) would lose three digits
KERNEL_ROUNDING = 64  # the error allowed to a textbook formula for P(0), in rounding errors


class PoissonMixture(CountLaw):
    """Y | W ~ Poisson(mean * W), where W has mean 1 and variance `dispersion`.

    So Var Y = mean + dispersion * mean². Each parameter is given by keyword, as itself or as its
    logarithm. A subclass gives the law of W through `log_pgf_kernel`, and may add the other two static
    methods for speed. They get checked arrays of one floating dtype, and must broadcast.

    Any further parameters are listed in `shapes`. Each is given as `<name>=`, or unconstrained as
    `free_<name>=`, and the static methods get it by name, as an array on its own scale.
    """

    log_mean: Array
    log_dispersion: Array

    shapes: ClassVar[dict[str, Shape]] = {}
    # Whether the density of log W is log-concave. The tails then cost the same at any count.
    is_log_concave: ClassVar[bool] = False
    # A faster way to the tails than quadrature, if there is one: see `beta_fraction.tail_ratio`.
    tail_shortcut: ClassVar[staticmethod | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        add_shape_fields(cls)
        if cls.shapes:
            _check_kernels(cls)
        # What a parent knows of its own kernel does not hold for one that replaces it.
        for name in ("is_log_concave", "tail_shortcut", "log_zero_rate"):
            # The class that comes first in the order of inheritance wins.
            owner = next(c for c in cls.__mro__ if {name, "logpmf_kernel"} & vars(c).keys())
            if name not in vars(owner):
                setattr(cls, name, vars(PoissonMixture)[name])

    def __init__(
        self,
        *,
        mean: ArrayLike | None = None,
        dispersion: ArrayLike | None = None,
        log_mean: ArrayLike | None = None,
        log_dispersion: ArrayLike | None = None,
        **shapes: ArrayLike | None,
    ) -> None:
        forms = {x: (shapes.pop(x, None), shapes.pop(f"free_{x}", None)) for x in self.shapes}
        if shapes:
            raise TypeError(
                f"{type(self).__name__} has no parameter `{next(iter(shapes))}`. It takes "
                f"{', '.join(f'`{name}=`' for name in ('mean', 'dispersion', *self.shapes))}."
            )
        given = as_floats(
            Given.checked("mean", mean, log_mean),
            Given.checked("dispersion", dispersion, log_dispersion),
            *(shape.checked(name, *forms[name]) for name, shape in self.shapes.items()),
        )
        self.log_mean, self.log_dispersion = (parameter.logarithm() for parameter in given[:2])
        for (name, shape), x in zip(self.shapes.items(), given[2:], strict=True):
            setattr(self, f"free_{name}", x if forms[name][0] is None else shape.unconstrain(x))

    @staticmethod
    @abc.abstractmethod
    def log_pgf_kernel(z: Array, mean: Positive, dispersion: Positive) -> Array:
        """log E[z^Y]. Moments are its derivatives at 1, so it must not branch on nearness to 1."""

    @staticmethod
    def logpmf_kernel(count: Array, mean: Positive, dispersion: Positive) -> Array:
        """log P(Y = count), for a whole count and a mean above 0. It is optional."""
        raise NotImplementedError

    @staticmethod
    def sample_multiplier(key: PRNGKeyArray, dispersion: Positive, shape: tuple[int, ...]) -> Array:
        """Draws of W. It is optional."""
        raise NotImplementedError

    @classmethod
    def log_zero_rate(cls, mean: Positive, dispersion: Positive) -> Array:
        """log(-log P(0)), which truncation divides by. A subclass may know it in closed form."""
        rank, dtype = max(mean.log.ndim, dispersion.log.ndim), mean.log.dtype
        counts = jnp.arange(1 + RARE_COUNTS, dtype=dtype).reshape(-1, *[1] * rank)
        log_mass, eps = cls.logpmf_kernel(counts, mean, dispersion), jnp.finfo(dtype).eps
        # Where P(0) rounds to 1, the next few counts hold the rest of the mass, with all its digits.
        log_zero, log_rest = log_mass[0], jax.nn.logsumexp(log_mass[1:], axis=0)
        agrees = abs(jnp.exp(log_rest) + jnp.expm1(log_zero)) < KERNEL_ROUNDING * eps
        rare = agrees & (log_rest < -1) & (log_mass[-1] <= log_rest + math.log(eps))
        by_rest = log_rest + jnp.log(log1p_ratio(-jnp.exp(jnp.where(rare, log_rest, -1))))
        return jnp.where(rare, by_rest, jnp.log(-jnp.where(rare, -1, log_zero)))

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(jnp.exp(self.log_mean), self.batch_shape)

    @property
    def dispersion(self) -> Array:
        """The variance of W."""
        return jnp.exp(self.log_dispersion)

    @property
    def variance(self) -> Array:
        return self.mean + jnp.exp(self.log_dispersion + 2 * self.log_mean)

    @property
    def inner_laws(self) -> list[CountLaw]:
        return []

    @property
    def has_closed_form(self) -> bool:
        return self.logpmf_kernel is not PoissonMixture.logpmf_kernel

    @property
    def is_tabulated(self) -> bool:
        return not self.has_closed_form

    def log_prob(self, count: ArrayLike) -> Array:
        if not self.has_closed_form:
            return super().log_prob(count)
        return _logpmf(self.logpmf_kernel, *self._with_parameters(count))

    def log_prob_positive(self) -> Array:
        if not self.has_closed_form:
            return super().log_prob_positive()
        parameters = as_floats(self.log_mean, self.log_dispersion)
        return _log_prob_positive(type(self).log_zero_rate, *parameters)

    def log_tails(self, count: ArrayLike) -> tuple[Array, Array]:
        if not self.has_closed_form:
            return super().log_tails(count)
        arguments = as_floats(count, self.log_mean, self.log_dispersion)
        return mixture_tails(
            self.logpmf_kernel, self.is_log_concave, type(self).tail_shortcut, *arguments
        )

    def rate_posterior_mean(self, count: ArrayLike) -> Array:
        """E[mean * W | Y = count]: the count, shrunk toward the mean. NaN if there is no such count."""
        return _rate_posterior_mean(self, self.as_float(count))

    def log_pgf(self, z: ArrayLike) -> Array:
        shapes = tuple(self.shapes.items())
        return _log_pgf(self.log_pgf_kernel, shapes, self.as_float(z), *self._parameters())

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
        if self.sample_multiplier is PoissonMixture.sample_multiplier:
            return super().sample(key, sample_shape)
        return _sample(self, key, as_shape(sample_shape) + self.batch_shape)

    def _parameters(self) -> list[Array]:
        free = (getattr(self, f"free_{name}") for name in self.shapes)
        return as_floats(self.log_mean, self.log_dispersion, *free)

    def _with_parameters(self, count: ArrayLike) -> list:
        return count_and_floats(count, Given(None, self.log_mean), Given(None, self.log_dispersion))


def _check_kernels(cls: type[PoissonMixture]) -> None:
    """No method may silently ignore a shape."""
    if cls.logpmf_kernel is not PoissonMixture.logpmf_kernel:
        raise TypeError(
            f"{cls.__name__} has `shapes`, and so cannot define or inherit `logpmf_kernel`. Subclass "
            "`PoissonMixture` without it: the probabilities then come from `log_pgf_kernel`."
        )
    if cls.log_pgf_kernel is not PoissonMixture.log_pgf_kernel:
        check_takes_shapes(cls, "log_pgf_kernel", "z", "mean", "dispersion")
    if cls.sample_multiplier is not PoissonMixture.sample_multiplier:
        check_takes_shapes(cls, "sample_multiplier", "key", "dispersion", "shape")


def _by_name(shapes: Iterable[tuple[str, Shape]], free: Iterable[Array]) -> dict[str, Array]:
    """The shapes as the static methods take them."""
    return {name: shape.constrain(x) for (name, shape), x in zip(shapes, free, strict=True)}


def mixture_logpmf(kernel: Kernel, count: ArrayLike, mean: Given, dispersion: Given) -> Array:
    """The log-pmf at the caller's own parameters, which a law would round to logarithms."""
    return _logpmf(kernel, *count_and_floats(count, mean, dispersion))


@functools.partial(jax.jit, static_argnums=0)
def _logpmf(kernel: Kernel, count: Array, mean: Given, dispersion: Given) -> Array:
    return map_in_chunks(functools.partial(_guarded, kernel), count, mean, dispersion)


def _guarded(kernel: Kernel, count: Array, given_mean: Given, given_dispersion: Given) -> Array:
    """The kernel, with the cases that it need not know of: no mean, and no such count."""
    mean, dispersion = given_mean.positive(), given_dispersion.positive()
    vanishes = mean.log == -jnp.inf
    safe_mean = type(mean)(jnp.where(vanishes, 1, mean.value), jnp.where(vanishes, 0, mean.log))

    def logpmf(count: Array) -> Array:
        value = kernel(count, safe_mean, dispersion)
        at_zero = jnp.zeros_like(value)
        if given_mean.log is None:
            # Every mixture starts so, which gives the first two slopes at a mean of exactly 0.
            small = jnp.where(vanishes, mean.value, 0)
            at_zero = small * (0.5 * small * jnp.where(vanishes, dispersion.value, 0) - 1)
        limit = jnp.where(count == 0, at_zero, -jnp.inf)
        return jnp.where(vanishes & ~jnp.isnan(dispersion.log), limit, value)

    return on_support(logpmf, count.astype(mean.log.dtype))


@functools.partial(jax.jit, static_argnums=0)
def _log_prob_positive(log_zero_rate: Callable[..., Array], *parameters: Array) -> Array:
    def from_rate(log_mean: Array, log_dispersion: Array) -> Array:
        vanishes = log_mean == -jnp.inf
        mean = Positive.from_log(jnp.where(vanishes, 0, log_mean))
        value = log_any_event(log_zero_rate(mean, Positive.from_log(log_dispersion)))
        return jnp.where(vanishes & ~jnp.isnan(value), -jnp.inf, value)

    return map_in_chunks(from_rate, *parameters)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _log_pgf(kernel: Kernel, shapes: tuple, z: Array, *parameters: Array) -> Array:
    def with_shapes(z: Array, mean: Positive, dispersion: Positive, *free: Array) -> Array:
        return kernel(z, mean, dispersion, **_by_name(shapes, free))

    log_mean, log_dispersion, *free = (x.astype(z.real.dtype) for x in parameters)
    # Kernels multiply the two parameters. If that overflows, they may give a plausible number.
    overflows = log_mean + log_dispersion > math.log(jnp.finfo(log_mean.dtype).max / 8)
    log_mean = jnp.where(overflows, jnp.nan, log_mean)
    mean, dispersion = Positive.from_log(log_mean), Positive.from_log(log_dispersion)
    return by_share(with_shapes, z, mean, dispersion, *free)


@jax.jit
def _rate_posterior_mean(law: PoissonMixture, count: Array) -> Array:
    """It is both k - ∂ log P(k) / ∂ log mean and (k + 1) P(k + 1) / P(k). Each can lose digits."""

    def log_prob(log_mean: Array) -> Array:
        return eqx.tree_at(lambda law: law.log_mean, law, log_mean).log_prob(count)

    value, slope = jax.jvp(log_prob, (law.log_mean,), (jnp.ones_like(law.log_mean),))
    by_slope = count - slope
    possible = value > -jnp.inf
    by_ratio = (count + 1) * jnp.exp(law.log_prob(count + 1) - jnp.where(possible, value, 0))
    return jnp.where(possible, jnp.where(-value * by_slope < count, by_ratio, by_slope), jnp.nan)


@program(static_argnums=(2,))
def _sample(law: PoissonMixture, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "..."]:
    def draw(key: PRNGKeyArray, position: Array, *parameters: Array) -> Array:
        log_mean, log_dispersion, *free = parameters
        shapes = _by_name(law.shapes.items(), free)
        # A chunk's first position is its own, and so gives it its own stream.
        multiplier_key, count_key = jax.random.split(
            jax.random.fold_in(key.reshape(()), position.ravel()[:1].sum())
        )
        multiplier = law.sample_multiplier(
            multiplier_key, Positive.from_log(log_dispersion), position.shape, **shapes
        )
        return sample_poisson(count_key, jnp.exp(log_mean) * multiplier)

    # A raw key is a pair of numbers, which would not broadcast.
    key = jax.random.wrap_key_data(jax.random.key_data(key), impl=jax.random.key_impl(key))
    positions = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return map_in_chunks(draw, key, positions, *jax.lax.stop_gradient(law._parameters()))
