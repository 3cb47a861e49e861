"""The solver that a design's structure calls for."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from jaxmix.effects.solvers.base import Solver
from jaxmix.effects.solvers.dense import Dense
from jaxmix.effects.solvers.nested import Nested
from jaxmix.effects.terms.grouping import Grouping


class Nesting(NamedTuple):
    """The largest grouping and those that it is nested in. The other terms cross them."""

    chain: tuple[int, ...] = ()
    parents: tuple[Int[np.ndarray, " levels"], ...] = ()

    @classmethod
    def of(cls, terms: Sequence[Grouping]) -> Self:
        chain: list[int] = []
        parents = []
        for i in sorted(range(len(terms)), key=lambda i: -math.prod(terms[i].shape)):
            if not chain:
                chain.append(i)
            elif (own := terms[chain[-1]].parents_in(terms[i])) is not None:
                chain.append(i)
                parents.append(own)
            elif (own := terms[i].parents_in(terms[chain[0]])) is not None:
                # It has more levels than the largest, with fewer effects in each.
                chain.insert(0, i)
                parents.insert(0, own)
        return cls(tuple(chain), tuple(parents))

    @classmethod
    def from_solver(cls, solver: Any) -> Self:
        nested = solver.inner if isinstance(solver, Dense) else solver
        return cls(nested.chain, nested.parents)

    def solver(self, shapes: Sequence[tuple[int, int]]) -> Solver:
        """For terms of these shapes. Any levels that padding has added get the first parent."""
        pairs = zip(self.chain, self.parents, strict=False)
        parents = tuple(np.pad(x, (0, shapes[i][0] - len(x))) for i, x in pairs)
        nested = Nested(tuple(shapes), self.chain, parents)
        return nested if len(self.chain) == len(shapes) else Dense(tuple(shapes), nested)
