"""A start at a model that was already fitted to the same rows, whatever its columns."""

from typing import NamedTuple

import numpy as np

from jaxmix.effects.terms.grouping import Grouping, same_partition
from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.identify import FAR
from jaxmix.estimate.objectives.base import Params
from jaxmix.estimate.prepare import Prepared
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression


class WarmStart(NamedTuple):
    """The model to be fitted must contain this one. What this one lacks starts near 0."""

    model: CountRegression
    design: Design
    least_root: float = 1e-3  # a root or an SD that starts on its boundary could never leave it

    def params(self, prepared: Prepared, coordinates: Coordinates) -> Params:
        leaves, places = np.full(len(coordinates.is_held), -FAR), coordinates.places
        rows = len(self.design.weight)
        for part, linear in self.model.linear(self.design.predictors).items():
            linear = np.nan_to_num(linear, neginf=0)
            columns, offset = (np.asarray(x)[..., :rows] for x in prepared.design.predictors[part])
            # The columns are orthonormal under the shares, so this is least squares.
            weighted = columns * np.asarray(prepared.shares[part])[:rows]
            leaves[places.coef[part]] = np.vecdot(weighted, linear - offset + np.zeros(rows))
        for name, shape in places.family.shapes.items():
            if name not in self.model.coef:
                leaves[places.coef[name]] = shape.unconstrain(shape.start)
        for grouping, at in zip(prepared.design.terms, places.group_factors, strict=True):
            root = np.linalg.cholesky(self._covariance(grouping))
            leaves[at.entries] = at.with_matrix(root).entries
        params = coordinates.locate(leaves)
        return np.where(coordinates.is_root, np.maximum(params, self.least_root), params)

    def _covariance(self, grouping: Grouping) -> np.ndarray:
        """Of this grouping's effects, such that they vary each row's log mean as the model's do."""
        rows = len(self.design.weight)
        codes, columns = (np.asarray(x)[..., :rows] for x in (grouping.codes, grouping.columns))
        covariance = (self.least_root / 2) ** 2 * np.eye(len(columns))
        for own, factor in zip(self.design.terms, self.model.group_factors, strict=True):
            if own.part == grouping.part and same_partition(own.codes, codes):
                loadings = own.columns.T @ factor.matrix
                root = np.linalg.lstsq(columns.T, loadings)[0]
                covariance += root @ root.T
        return covariance
