"""What a design can determine: it is found before the search, which then has a maximum to find."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxmix.estimate.basis import Basis, find_basis, triangular_factor
from jaxmix.estimate.separation import find_separation
from jaxmix.model.design import Design, Predictor

FAR = 40.0  # a predictor this far out stands for infinity: exp(-40) is below rounding error


class Identified(NamedTuple):
    """What the data determine of one part's coefficients."""

    basis: Basis  # of the rows that are not separated
    whole: Basis  # of all the rows
    separated: Bool[np.ndarray, " rows"]
    direction: Float[np.ndarray, " columns"]  # in which coefficients are infinite

    @property
    def undetermined(self) -> Bool[np.ndarray, " columns"]:
        """The coefficients that have no finite estimate."""
        return self.basis.aliased | (self.direction != 0)

    def at_limit(self, coef: np.ndarray, predictor: Predictor) -> np.ndarray:
        """Finite coefficients that stand for the infinite ones."""
        if not self.separated.any():
            return coef
        columns, offset = predictor.columns[:, self.separated], predictor.offset[self.separated]
        speed = self.direction @ columns
        return coef + self.direction * np.max(
            (FAR - np.sign(speed) * (coef @ columns + offset)) / abs(speed)
        )


def identify(design: Design) -> dict[str, Identified]:
    pulls = {"mean": np.where(design.count == 0, -1, 0), "dispersion": np.zeros(1)}
    return {
        part: _identify(predictor, design.weight, pulls[part])
        for part, predictor in design.predictors.items()
    }


def _identify(predictor: Predictor, weight: np.ndarray, pull: np.ndarray) -> Identified:
    columns, share = predictor.columns, weight / weight.sum()
    if columns.shape[1] != len(weight):
        basis = find_basis(columns.T)
        return Identified(basis, basis, np.zeros(len(weight), bool), np.zeros(1))
    pinned = triangular_factor(columns, share * (pull == 0))
    whole = find_basis(np.vstack([pinned, triangular_factor(columns, share * (pull != 0))]))
    separated, direction = find_separation(columns, pull * (weight > 0), find_basis(pinned))
    if not separated.any():
        return Identified(whole, whole, separated, direction)
    share = share * ~separated
    basis = find_basis(triangular_factor(columns, share / share.sum()))
    return Identified(basis, whole, separated, direction)
