"""Every covariance, term and solver, against plain dense matrices."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from jaxmix.effects.covariances.diagonal import Diagonal
from jaxmix.effects.covariances.flat import Flat
from jaxmix.effects.covariances.unstructured import Unstructured
from jaxmix.effects.solvers.choice import Nesting
from jaxmix.effects.solvers.dense import Dense
from jaxmix.effects.solvers.nested import Nested
from jaxmix.effects.terms.base import find_loadings, to_levels, with_effects
from jaxmix.effects.terms.grouping import Grouping
from jaxmix.effects.terms.shared import Shared

ROWS, PARTS = 60, ("mean", "zero")
# Each with its root, written out.
COVARIANCES = {
    "one": (Diagonal(np.array([0.7])), [[0.7]]),
    "diagonal": (Diagonal(np.array([0.7, 0.0])), [[0.7, 0], [0, 0]]),
    "unstructured": (Unstructured(np.array([0.7, -0.4, 1.2]), (2,)), [[0.7, 0], [-0.4, 1.2]]),
    "blocks": (
        Unstructured(np.array([0.5, 0.7, -0.4, 1.2]), (1, 2)),
        [[0.5, 0, 0], [0, 0.7, 0], [0, -0.4, 1.2]],
    ),
}
# Its solver, then each grouping's levels: those that divide 24 make a chain, and the others cross it.
STRUCTURES = {
    "single": (Nested, [24]),
    "nested": (Nested, [2, 24, 24, 6]),
    "crossed": (Dense, [5, 24, 7, 6]),
    "with a flat term": (Dense, [24, 5]),
    "a flat term alone": (Dense, []),
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_a_covariance_describes_its_root(name):
    covariance, root = COVARIANCES[name][0], np.array(COVARIANCES[name][1])
    assert_allclose(covariance.matrix, root)
    assert_allclose(covariance.sd, np.sqrt(np.diagonal(root @ root.T)))
    assert_allclose(covariance.with_matrix(2 * root).entries, 2 * covariance.entries)
    assert_allclose(covariance.entries[covariance.is_sd], np.diagonal(root))
    assert covariance.is_free.sum() == len(covariance.entries)
    assert not root[~covariance.is_free].any()
    batch = jax.tree.map(lambda x: jnp.stack([x, 2 * x]), covariance)
    assert_allclose(batch.matrix, [root, 2 * root], rtol=1e-6)


def build(structure, name):
    """The terms, their solver, the matrix A for each part, and the prior's precision."""
    rng, (kind, sizes) = np.random.default_rng(0), STRUCTURES[structure]
    (covariance, root), finest = (
        COVARIANCES[name],
        rng.integers(23, size=ROWS),
    )  # one level is empty
    terms, blocks = [], []
    for levels, part in zip(sizes, itertools.cycle(PARTS), strict=False):
        codes = rng.integers(levels, size=ROWS) if 24 % levels else finest // (24 // levels)
        terms.append(Grouping(part, rng.normal(size=(len(root), ROWS)), covariance, levels, codes))
        by_level = np.eye(levels)[codes, :, None] * (terms[-1].columns.T @ root)[:, None]
        blocks.append(by_level.reshape(ROWS, -1))
    nesting, prior = Nesting.of(terms), [1] * sum(x.shape[1] for x in blocks)
    if "flat" in structure:
        columns = rng.normal(size=(3, ROWS)) * [[1], [1], [0]]
        terms.append(Shared("mean", columns, Flat(np.zeros(0), 3), 1))
        blocks, prior = [*blocks, columns.T], [*prior, 0, 0, 1]
    solver = nesting.solver([term.shape for term in terms])
    assert type(solver) is kind
    pairs = list(zip(terms, blocks, strict=True))
    return (
        terms,
        solver,
        {p: np.hstack([x * (t.part == p) for t, x in pairs]) for p in PARTS},
        prior,
    )


CASES = [
    pytest.param(structure, name, marks=[pytest.mark.slow] * (name in ("blocks", "diagonal")))
    for structure, name in itertools.product(STRUCTURES, COVARIANCES)
    if STRUCTURES[structure][1] or name == "one"
]


@pytest.mark.parametrize(("structure", "name"), CASES)
def test_a_solver_matches_dense_algebra(structure, name, x64, unoptimized):
    (terms, solver, a, prior), rng = build(structure, name), np.random.default_rng(1)
    root = rng.normal(size=(2, 2, ROWS))
    weights = dict(zip(PARTS, np.einsum("akr,bkr->abr", root, root), strict=True))
    information = {p: dict(zip(PARTS, x, strict=True)) for p, x in weights.items()}
    pairs = list(itertools.product(PARTS, PARTS))
    matrix = np.diag(prior) + sum(a[p].T @ (information[p][q][:, None] * a[q]) for p, q in pairs)
    inverse, size = np.linalg.inv(matrix), len(matrix)
    ends = np.cumsum([np.prod(term.shape) for term in terms])[:-1]
    cut = lambda x: tuple(
        jnp.asarray(y).reshape(*t.shape, -1) for t, y in zip(terms, np.split(x, ends), strict=True)
    )
    joined = lambda blocks: np.vstack([np.reshape(x, (-1, x.shape[-1])) for x in blocks])
    right, values = rng.normal(size=(size, 2)), {p: rng.normal(size=(ROWS, 2)) for p in PARTS}

    @jax.jit
    def run(terms, solver, information):
        loadings = find_loadings(terms, [term.covariance for term in terms])
        factorize = lambda information: solver.factorize(
            solver.assemble(terms, loadings, information)
        )
        log_determinant = lambda information: solver.log_determinant(factorize(information))
        solve = lambda information: solver.solve(factorize(information), cut(right))
        return (
            with_effects({}, terms, loadings, cut(right)),
            to_levels(terms, loadings, values),
            jax.value_and_grad(log_determinant)(information),
            jax.jvp(solve, (information,), (information,)),
            solver.correlate(factorize(information), cut(np.eye(size))),
            solver.roots(factorize(information)),
        )

    rows, levels, (log_determinant, slopes), (solved, moved), draws, roots = run(
        terms, solver, information
    )
    for part, x in rows.items():
        assert_allclose(x, a[part] @ right, atol=1e-12)
    assert_allclose(joined(levels), sum(a[p].T @ values[p] for p in PARTS), atol=1e-12)
    assert_allclose(log_determinant, np.linalg.slogdet(matrix)[1], rtol=1e-12)
    for p, q in pairs:
        covariances = np.einsum("ri,ij,rj->r", a[p], inverse, a[q])
        assert_allclose((slopes[p][q] + slopes[q][p]) / 2, covariances, atol=1e-11)
    assert_allclose(joined(solved), inverse @ right, atol=1e-11)
    assert_allclose(
        joined(moved), -inverse @ (matrix - np.diag(prior)) @ inverse @ right, atol=1e-11
    )
    assert_allclose(joined(draws) @ joined(draws).T, inverse, atol=1e-11)
    own = [level @ level.T for term in roots for level in np.asarray(term)]
    is_own = scipy.linalg.block_diag(*map(np.ones_like, own))
    assert_allclose(scipy.linalg.block_diag(*own), inverse * is_own, atol=1e-11)
