"""The structured solver against a plain dense one."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxmix.likelihood import elimination
from jaxmix.model.groups import Grouping

ROWS = 60


def random_structure(rng, chain, crossed):
    """Groupings with these numbers of effects. Some levels have no rows."""
    groups, codes, levels = [], rng.integers(25, size=ROWS), 25
    for i, effects in enumerate(chain):
        parents = rng.integers(levels // 3 if i + 1 < len(chain) else 1, size=levels)
        groups.append(Grouping(codes, rng.normal(size=(effects, ROWS)), parents, (effects,), False))
        codes, levels = parents[codes], levels // 3
    for effects in crossed:
        levels = rng.integers(2, 7)
        columns, codes = rng.normal(size=(effects, ROWS)), rng.integers(levels, size=ROWS)
        groups.append(Grouping(codes, columns, np.zeros(levels, int), (effects,), True))
    return tuple(groups)


@pytest.mark.parametrize(
    ("chain", "crossed"),
    [([1], []), ([3], []), ([1, 2, 1], []), ([1], [1]), ([2, 2], [2, 1])],
    ids=str,
)
def test_matches_a_dense_solver(chain, crossed, x64):
    rng = np.random.default_rng(len(chain) + sum(crossed))
    groups, weight = random_structure(rng, chain, crossed), rng.uniform(0, 3, ROWS)
    loadings = tuple(list(g.columns) for g in groups)
    right = tuple(rng.normal(size=(*g.shape, 2)) for g in groups)
    dense = np.hstack(
        [
            (np.eye(g.shape[0])[g.codes, :, None] * g.columns.T[:, None]).reshape(ROWS, -1)
            for g in groups
        ]
    )
    matrix = np.eye(dense.shape[1]) + dense.T @ (weight[:, None] * dense)
    stacked = lambda blocks: np.vstack([np.reshape(block, (-1, 2)) for block in blocks])

    @jax.jit
    def structured(groups, extra):
        factorize = lambda extra: elimination.factorize(groups, loadings, weight, extra)
        value, slopes = jax.value_and_grad(lambda extra: factorize(extra).log_determinant)(extra)
        return value, slopes, elimination.solve(groups, factorize(None), right)

    log_determinant, slopes, solved = structured(
        groups, tuple(np.zeros((*g.shape, g.shape[1])) for g in groups)
    )
    assert_allclose(log_determinant, np.linalg.slogdet(matrix)[1], rtol=1e-12)
    assert_allclose(stacked(solved), np.linalg.solve(matrix, stacked(right)), atol=1e-12)
    variances = np.concatenate([np.diagonal(slope, axis1=1, axis2=2).ravel() for slope in slopes])
    assert_allclose(variances, np.diagonal(np.linalg.inv(matrix)), rtol=1e-10)
