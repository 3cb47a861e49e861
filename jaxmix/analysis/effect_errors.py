"""The joint error of all the fitted group effects, in a form that holds no row of the data.

It has two independent parts: the effects follow any error in the parameters, and they would be
uncertain even if the parameters were known.
"""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxmix.effects.solvers.base import Solver
from jaxmix.effects.solvers.choice import Nesting
from jaxmix.effects.solvers.dense import Blocks
from jaxmix.effects.terms.base import Effects
from jaxmix.estimate.results import Estimate
from jaxmix.likelihood.sensitivity import effect_changes
from jaxmix.model.design import Design
from jaxmix.model.padding import grown, own_levels, padded_width, with_padding
from jaxmix.programs.program import program

type ByLevel = tuple[Float[np.ndarray, "levels effects _"], ...]  # one array for each grouping
# An array's shape, the flat places of its entries that are not 0, and those entries.
type Sparse = tuple[tuple[int, ...], Int[np.ndarray, " entries"], Float[np.ndarray, " entries"]]
# For one grouping, each row's level, and its loadings on the standard effects: 0 if the level is new.
type Membership = tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows effects"]]

BATCH = 2**20  # numbers gathered at once, since each row takes one for every crossed effect


class EffectErrors(NamedTuple):
    moves: ByLevel  # with each of the estimate's independent errors
    chain: tuple[int, ...]  # these two are a `Nesting`
    parents: tuple[Int[np.ndarray, " levels"], ...]
    line: Sparse  # these three are the curvature, in which most pairs of crossed levels never meet
    coupling: list[Sparse]
    crossed: Sparse | None

    @classmethod
    def of(cls, estimate: Estimate, design: Design) -> Self:
        model, padded = with_padding(estimate.model, design)
        errors = len(estimate.parts["mean"].errors)
        width = padded_width(errors, len(design.count))
        moves, curvature = effect_changes(
            model,
            padded,
            tuple(
                grown(x, own.levels) for x, own in zip(estimate.effects, padded.terms, strict=True)
            ),
            {
                part: grown(x.errors, width, len(model.coef[part]))
                for part, x in estimate.parts.items()
            },
            tuple(grown(group.errors, width) for group in estimate.groups),
        )
        moves = tuple(x[..., :errors] for x in own_levels(moves, design))
        chain, parents = Nesting.from_solver(design.solver)
        if not isinstance(curvature, Blocks):
            line = np.asarray(curvature)[: design.terms[chain[0]].levels]
            return cls(moves, chain, parents, as_sparse(line), [], None)
        line, coupling, crossed = jax.device_get(curvature)
        couplings = [as_sparse(coupling[i]) for i in chain]
        return cls(moves, chain, parents, as_sparse(line), couplings, as_sparse(crossed))

    def variances(self, members: list[Membership]) -> Float[np.ndarray, " rows"]:
        """Of the sum of each row's effects, given the parameters. Its levels need never have met."""
        curvature: Any = as_dense(self.line)
        if self.crossed:
            coupling = dict(zip(self.chain, map(as_dense, self.coupling), strict=True))
            curvature = Blocks(curvature, coupling, as_dense(self.crossed))
        solver = Nesting(self.chain, self.parents).solver([x.shape[:2] for x in self.moves])
        roots = jax.device_get(_roots(solver, curvature))
        rows, size = len(members[0][0]), max(BATCH // roots[0].shape[-1], 1)
        batches = (
            [(codes[at : at + size], loadings[at : at + size]) for codes, loadings in members]
            for at in range(0, rows, size)
        )
        return np.concatenate([self._variances(roots, batch) for batch in batches])

    def _variances(self, roots: ByLevel, members: list[Membership]) -> np.ndarray:
        """Two of a row's levels share a column of the line only if they share that ancestor."""
        weights = [
            np.einsum("re,rek->rk", loadings, root[codes])
            for (codes, loadings), root in zip(members, roots, strict=True)
        ]
        variance, start = np.zeros(len(weights[0])), 0
        ancestors: list[
            np.ndarray
        ] = []  # at this depth, of the row's level in each grouping so far
        for depth, i in enumerate(self.chain):
            ancestors = [*(self.parents[depth - 1][levels] for levels in ancestors), members[i][0]]
            columns = slice(start, start := start + roots[i].shape[1])
            own = np.array([weights[j][:, columns] for j in self.chain[: depth + 1]])
            is_shared = np.array(ancestors)[:, None] == np.array(ancestors)
            variance += np.einsum("are,abr,bre->r", own, is_shared, own)
        crossed = sum(x[:, start:] for x in weights)
        return variance + np.vecdot(crossed, crossed)


@program
def _roots(solver: Solver, curvature: Any) -> Effects:
    return solver.roots(solver.factorize(curvature))


def as_sparse(dense: np.ndarray) -> Sparse:
    return dense.shape, np.flatnonzero(dense), dense[dense != 0]


def as_dense(sparse: Sparse) -> np.ndarray:
    shape, places, entries = sparse
    dense = np.zeros(shape)
    dense.flat[places] = entries
    return dense
