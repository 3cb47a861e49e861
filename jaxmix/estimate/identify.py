"""What a design can determine: it is found before the search, which then has a maximum to find."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float

from jaxmix.effects.terms.grouping import Grouping
from jaxmix.estimate.basis import ALIAS_TOLERANCE, Basis, find_basis, triangular_factor
from jaxmix.estimate.separation import find_separation
from jaxmix.model.design import Design, Predictor
from jaxmix.model.families import Family, Zeros

FAR = 40.0  # a predictor this far out stands for infinity: exp(-40) is below rounding error


class Identified(NamedTuple):
    """What the data determine of one part's coefficients."""

    informative: Bool[np.ndarray, " rows"]  # those whose probability depends on the coefficients
    separated: Bool[np.ndarray, " rows"]  # those whose predictor is best at -inf
    basis: Basis  # of the informative rows
    whole: Basis  # of them and the separated rows
    direction: Float[np.ndarray, " columns"]  # in which coefficients are infinite

    def at_limit(self, coef: np.ndarray, predictor: Predictor) -> np.ndarray:
        """Finite coefficients that stand for the infinite ones."""
        if not self.separated.any():
            return coef
        columns, offset = predictor.columns[:, self.separated], predictor.offset[self.separated]
        distances = (FAR + coef @ columns + offset) / -(self.direction @ columns)
        return coef + self.direction * distances.max(axis=-1, keepdims=True)


def identify(family: Family, design: Design) -> dict[str, Identified]:
    present, least = design.weight > 0, int(family.zeros.truncates)
    counted = present & (design.count >= least)
    mean = _identify(design.predictors["mean"], design.weight * counted, design.count == least)
    if (mean.informative != present).any() and not all(
        determines_covariance(g, design.weight * mean.informative)
        for g in design.terms
        if g.part == "mean"
    ):
        raise ValueError(
            "A group's slope rests on rows that say nothing of the mean, such as those of a level whose "
            "counts are all 0. Drop that slope, or those rows."
        )
    # A separated row's count is certain, so the other parts learn nothing from it. Two exceptions:
    # a hurdle has still been crossed, and a truncated NB1 keeps a spread as its mean goes to 0.
    rows = {
        "dispersion": counted if least and family.power < 2 else mean.informative,
        "zero": present if family.zeros is Zeros.HURDLE else mean.informative,
    }
    others = {
        part: _identify(
            predictor, design.weight * rows.get(part, rows["dispersion"]), np.zeros_like(present)
        )
        for part, predictor in design.predictors.items()
        if part != "mean"
    }
    return dict(sorted({"mean": mean, **others}.items()))


def identify_design(family: Family, design: Design) -> dict[str, Identified]:
    """What the design allows, whatever the counts: a count of 2 informs every part."""
    return identify(family, design._replace(count=np.full_like(design.count, 2)))


def _identify(predictor: Predictor, weight: np.ndarray, is_least: np.ndarray) -> Identified:
    """`is_least` marks the rows whose probability only rises as the predictor falls."""
    columns, present, share = predictor.columns, weight > 0, weight / weight.sum()
    if predictor.is_shared:
        basis = find_basis(columns)
        return Identified(present, np.zeros_like(present), basis, basis, np.zeros(1))
    pinned = triangular_factor(columns, share * ~is_least)
    whole = find_basis(np.vstack([pinned, triangular_factor(columns, share * is_least)]))
    separated, direction = find_separation(columns, is_least & present, find_basis(pinned))
    if not separated.any():
        return Identified(present, separated, whole, whole, direction)
    share = share * ~separated
    basis = find_basis(triangular_factor(columns, share / share.sum()))
    return Identified(present & ~separated, separated, basis, whole, direction)


def whitening(term: Grouping, share: np.ndarray) -> Float[np.ndarray, "effects rank"]:
    """To orthonormal columns. Effects are mixed only with those that they may correlate with."""
    factors = (triangular_factor(term.columns[run], share) for run in term.covariance.runs)
    return scipy.linalg.block_diag(*(find_basis(factor).transform for factor in factors))


def determines_covariance(grouping: Grouping, weight: np.ndarray) -> bool:
    """Whether rows of these weights tell apart every variance and correlation of the grouping.

    A level shows its covariance Σ only as ZΣZᵀ, for its own columns Z.
    """
    transform = whitening(grouping, weight / weight.sum())
    if transform.shape[1] < len(transform):
        return False
    columns = transform.T @ grouping.columns
    if len(columns) == 1:
        return True
    products = np.array(
        [[np.bincount(grouping.codes, a * b * (weight > 0)) for b in columns] for a in columns]
    )
    i, j = np.nonzero(grouping.covariance.is_free)
    pairs = (products[i][:, i] * products[j][:, j] + products[i][:, j] * products[j][:, i]).sum(
        axis=2
    )
    scale = np.sqrt(np.diagonal(pairs))
    return bool(np.linalg.eigvalsh(pairs / np.outer(scale, scale))[0] > ALIAS_TOLERANCE)
