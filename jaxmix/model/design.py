"""The data of a regression, as arrays. Rows are always the last axis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxmix.effects.solvers.choice import Nesting
from jaxmix.numerics.arrays import Numbers

MAX_OBSERVATIONS = 10**7  # written out, each takes a row of the design


class Predictor(NamedTuple):
    """The linear predictor `coef @ columns + offset`. If all rows share it, it has just one."""

    columns: Float[Numbers, "columns #rows"]
    offset: Float[Numbers, " #rows"]

    @property
    def is_shared(self) -> bool:
        return self.columns.shape == (1, 1)

    def __call__(self, coef: Float[Numbers, " columns"]) -> Float[Numbers, " #rows"]:
        with jax.default_matmul_precision("highest"):  # or GPUs multiply float32 with 10 bits
            return coef @ self.columns + self.offset


# Keyed by the part of the model: "mean", and "dispersion" and "zero" where it has them.
type Predictors = dict[str, Predictor]
type Linear = dict[str, Array]  # their values


class Design(NamedTuple):
    """Counts, the weights of their log-probabilities, and what predicts them."""

    count: Float[Numbers, " rows"]
    weight: Float[Numbers, " rows"]
    predictors: Predictors
    terms: tuple[Any, ...] = ()  # of random effects
    solver: Any = None  # for those, if there are any
    frequency: Float[Numbers, " rows"] | None = None  # if that is not all that the weight is

    @property
    def times(self) -> Float[np.ndarray, " rows"]:
        """How many observations each row stands for."""
        return self.weight if self.frequency is None else self.frequency

    def unweighted(self) -> "Design":
        return self._replace(weight=self.times, frequency=None)

    def with_terms(self, terms: Sequence[Any], nesting: Nesting | None = None) -> "Design":
        solver = (nesting or Nesting.of(terms)).solver([term.shape for term in terms])
        return self._replace(terms=tuple(terms), solver=solver if terms else None)

    def copies(self) -> Int[np.ndarray, " observations"]:
        """Each row's position, as many times as it stands."""
        if self.times.sum() > MAX_OBSERVATIONS:
            raise ValueError(
                f"The weights stand for more than {MAX_OBSERVATIONS:,} rows, too many to write out."
            )
        return np.repeat(np.arange(len(self.weight)), self.times.astype(int))

    def fingerprint(self) -> Float[np.ndarray, " sums"]:
        """A few sums that other rows would hardly share, and that the order of the rows leaves alone."""
        columns, offset = self.predictors["mean"]
        size = abs(np.vstack([np.ones(len(offset)), np.nan_to_num(offset, neginf=0), columns]))
        return size @ (self.times * np.sqrt(1 + self.count))

    def repeated(self) -> "Design":
        """The design that its frequencies stand for."""
        at = self.copies()
        own = self.map_rows(lambda x: x[..., at])
        frequency = None if self.frequency is None else np.ones(len(at))
        return own._replace(weight=own.weight / own.times, frequency=frequency)

    def map_rows(self, function: Callable[[Any], Any]) -> "Design":
        """Apply `function` to every array that has an entry for each row."""
        predictors = {
            part: own if own.is_shared else jax.tree.map(function, own)
            for part, own in self.predictors.items()
        }
        terms = tuple(term.map_rows(function) for term in self.terms)
        count, weight, frequency = jax.tree.map(function, (self.count, self.weight, self.frequency))
        return Design(count, weight, predictors, terms, self.solver, frequency)
