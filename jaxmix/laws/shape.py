"""A mixing law's parameters beyond the mean and the dispersion."""

import dataclasses
import math
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxmix.laws.arguments import Range, check, logarithm
from jaxmix.numerics.special import logistic


@dataclasses.dataclass(frozen=True)
class Shape:
    """A further parameter of a `PoissonMixture`, which lists it by name in its `shapes`.

    A law holds it unconstrained, as its leaf `free_<name>`. A finite bound is itself allowed, as a
    dispersion of 0 is, and the leaf is then infinite.

    Attributes:
        start: Where a regression starts its search. It must be strictly between the bounds.
        low: The lower bound.
        high: The upper bound.

    Example:
        ```python
        share = jm.Shape(start=0.3, low=0, high=1)
        share.constrain(0.0)  # 0.5
        ```
    """

    start: float
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        # Python's floats can be hashed, and leave the dtype of an array as it is.
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, float(getattr(self, field.name)))
        if not self.low < self.start < self.high:
            raise ValueError(f"A shape needs low < start < high, but got {self}.")

    def constrain(self, x: ArrayLike) -> Any:
        """The parameter on its own scale, which rises with `x`. NumPy input stays in NumPy."""
        own: Any = x if isinstance(x, Array) else np.asarray(x)
        xp, low, high = own.__array_namespace__(), self.low, self.high
        with np.errstate(over="ignore"):
            if low == -math.inf:
                return 1.0 * own if high == math.inf else high - xp.exp(-own)
            if high == math.inf:
                return low + xp.exp(own)
            p, q = (1 / (1 + np.exp([-own, own]))) if xp is np else logistic(1.0 * own)
        # Measured from the nearer bound, it cannot be rounded past that.
        return xp.where(own > 0, high - (high - low) * q, low + (high - low) * p)[()]

    def unconstrain(self, value: ArrayLike) -> Any:
        """The inverse of `constrain`. It is infinite at a bound, and NaN beyond one."""
        own: Any = value if isinstance(value, Array) else np.asarray(value)
        log: Any = logarithm if isinstance(value, Array) else np.log
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.low == -math.inf:
                return 1.0 * own if self.high == math.inf else -log(self.high - own)
            rise = log(own - self.low)
            return rise if self.high == math.inf else rise - log(self.high - own)

    def checked(self, name: str, value: ArrayLike | None, free: ArrayLike | None) -> ArrayLike:
        """Whichever of its two forms a caller gave."""
        if value is not None and free is None:
            check(name, value, _within(self.low, self.high))
            return value
        if free is not None and value is None:
            endless = [bound for bound in (self.low, self.high) if math.isinf(bound)]
            words = (
                f"a number other than {' or '.join(map(str, endless))}" if endless else "a number"
            )
            check(f"free_{name}", free, Range(words, lambda x: np.isin(x, endless)))
            return free
        raise TypeError(f"Give exactly one of `{name}=` and `free_{name}=`.")


def _within(low: float, high: float) -> Range:
    ends = [f"at least {low:g}"] * (low > -math.inf) + [f"at most {high:g}"] * (high < math.inf)
    words = " and ".join(ends if len(ends) == 2 else ["finite", *ends])
    return Range(words, lambda x: (x < low) | (x > high) | (abs(x) == math.inf))
