"""What the likelihood needs of a term, and the matrix A that all the terms make together.

A takes the standard effects to the rows' linear predictors. It is never formed.
"""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import equinox as eqx
import jax
from jaxtyping import Float

from jaxmix.effects.covariances.base import Covariance
from jaxmix.numerics.arrays import Numbers

type Effects = tuple[Float[Numbers, "levels effects *columns"], ...]  # an array for each term
type Loadings = tuple[Any, ...]  # each term's entries of A, in a form of its own
type ByPart = dict[str, Float[Numbers, "rows *columns"]]
type Information = dict[str, ByPart]  # each row's, for each pair of parts


class Term(eqx.Module):
    """Effects that add to one part's linear predictor, each times a column."""

    part: str = eqx.field(static=True)
    columns: Float[Numbers, "effects rows"]
    covariance: Covariance  # of the kind that a model has for it, at the identity
    levels: int = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels, len(self.columns)

    @property
    def precision(self) -> Float[Numbers, " #effects"]:
        """Of the standard effects' prior."""
        return self.covariance.precision

    def map_rows(self, function: Callable[[Any], Any]) -> Self:
        """Apply `function` to every array that has an entry for each row."""
        moved = jax.tree.map(function, eqx.tree_at(lambda x: x.covariance, self, ()))
        return dataclasses.replace(moved, covariance=self.covariance)

    @abc.abstractmethod
    def loadings(self, root: Float[Numbers, "effects effects"]) -> Any:
        """The columns, carried to the standard effects. They are linear in the root."""

    @abc.abstractmethod
    def to_rows(self, loadings: Any, effects: Numbers) -> Float[Numbers, "rows *columns"]:
        """A @ effects, for this term's part of A. It is in NumPy or JAX as they are."""

    @abc.abstractmethod
    def to_levels(self, loadings: Any, values: Numbers) -> Numbers:
        """Aᵀ @ values."""

    @abc.abstractmethod
    def against(self, loadings: Any, weight: Numbers, other: Any, its_loadings: Any) -> Numbers:
        """The other term's Aᵀ, times the weights, times this one's A: (levels, effects, own effects)."""


def find_loadings(terms: Sequence[Term], covariances: Sequence[Covariance]) -> Loadings:
    return tuple(term.loadings(own.matrix) for term, own in zip(terms, covariances, strict=True))


def with_effects(
    linear: ByPart, terms: Sequence[Term], loadings: Loadings, effects: Effects
) -> ByPart:
    """`linear + A @ effects`. A part that `linear` lacks starts at 0."""
    total = dict(linear)
    for term, own, u in zip(terms, loadings, effects, strict=True):
        added = term.to_rows(own, u)
        total[term.part] = total[term.part] + added if term.part in total else added
    return total


def to_levels(terms: Sequence[Term], loadings: Loadings, values: ByPart) -> Effects:
    """Aᵀ @ values."""
    return tuple(t.to_levels(own, values[t.part]) for t, own in zip(terms, loadings, strict=True))
