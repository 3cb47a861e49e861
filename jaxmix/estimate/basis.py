"""Orthonormal coordinates for a predictor, so that neither scale nor collinearity slows a fit."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float

from jaxmix.threads import by_rows

ALIAS_TOLERANCE = 1e-10  # a column is aliased if the earlier ones leave less than this share of it
WELL_CONDITIONED = 1e-6  # with no eigenvalue below this, XᵀX gives a basis that is good to 1e-10
BLOCK_ROWS = 512  # a block's QR factorization stays in the cache


class Basis(NamedTuple):
    """`coef = transform @ params`, where each parameter's column has a mean square of 1."""

    transform: Float[np.ndarray, "columns rank"]
    aliased: Bool[np.ndarray, " columns"]
    null_space: Float[np.ndarray, "columns columns-rank"]  # changes of `coef` that no row sees
    column_size: Float[np.ndarray, " columns"]  # each column's root mean square

    @property
    def rank(self) -> int:
        return self.transform.shape[1]

    def lost_since(self, fuller: "Basis") -> Bool[np.ndarray, " columns"]:
        """The coefficients that more rows would determine, and whose meaning changes without them."""
        new = abs(self.null_space[:, ~fuller.aliased[self.aliased]]) * fuller.column_size[:, None]
        return (new > np.sqrt(ALIAS_TOLERANCE) * new.max(axis=0, initial=0)).any(axis=1)

    def determines(self, columns: Float[np.ndarray, "columns rows"]) -> Bool[np.ndarray, " rows"]:
        """Whether the fitted rows fix the predictor of each of these."""
        if not self.aliased.any():
            return np.ones(columns.shape[1], bool)
        scale = abs(self.null_space).T @ (abs(columns) + self.column_size[:, None])
        return ~(abs(self.null_space.T @ columns) > np.sqrt(ALIAS_TOLERANCE) * scale).any(axis=0)


def triangular_factor(
    columns: Float[np.ndarray, "columns rows"], weight: Float[np.ndarray, " rows"]
) -> Float[np.ndarray, "_ columns"]:
    """R of the weighted rows' QR factorization.

    The factors of separate rows, stacked, serve as the factor of them all.
    """

    def of_run(run: slice) -> np.ndarray:
        used = np.flatnonzero(weight[run])
        weighted = columns[:, run].take(used, axis=1)
        weighted *= np.sqrt(weight[run][used])
        return _factor(weighted)

    return _qr(np.concatenate([np.zeros((1, len(columns))), *by_rows(of_run, len(weight))]))


def find_basis(factor: Float[np.ndarray, "_ columns"]) -> Basis:
    """Of columns that depend on each other, the later ones are aliased, as in R."""
    size = np.linalg.norm(factor, axis=0)
    aliased = _find_aliased(factor / np.where(size > 0, size, 1))
    orthonormal, triangle = np.linalg.qr(factor[:, ~aliased])
    transform = np.zeros((len(size), len(triangle)))
    transform[~aliased] = scipy.linalg.solve_triangular(triangle, np.eye(len(triangle)))
    null_space = np.eye(len(size))[:, aliased] - transform @ orthonormal.T @ factor[:, aliased]
    return Basis(transform, aliased, null_space, size)


def _factor(columns: Float[np.ndarray, "columns rows"]) -> np.ndarray:
    """From XᵀX, which is faster than QR, unless its squared condition number would show."""
    gram = columns @ columns.T
    size = np.sqrt(np.diagonal(gram))
    if size.all() and np.linalg.eigvalsh(gram / size / size[:, None])[0] > WELL_CONDITIONED:
        return np.linalg.cholesky(gram, upper=True)
    width, block = len(columns), max(BLOCK_ROWS, 8 * len(columns))
    whole = columns.shape[1] // block * block
    factors = _qr(columns[:, :whole].reshape(width, -1, block).transpose(1, 2, 0))
    return _qr(np.vstack([*factors, columns[:, whole:].T]))


def _qr(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _find_aliased(factor: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on columns of length 1, in their order."""
    spanned, aliased = np.empty((len(factor), 0)), []
    for column in factor.T:
        for _ in range(2):  # the second pass removes what rounding left in the first
            column = column - spanned @ (column @ spanned)
        length = np.linalg.norm(column)
        aliased.append(length < ALIAS_TOLERANCE)
        if not aliased[-1]:
            spanned = np.column_stack([spanned, column / length])
    return np.array(aliased, bool)
