"""A design made ready for the search: orthonormal columns, in shapes that recur."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Float

from jaxmix.devices import split_along
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.identify import FAR, Identified, whitening
from jaxmix.model.design import Design, Predictor
from jaxmix.model.families import Family
from jaxmix.model.padding import Padding, round_up, with_idle_levels
from jaxmix.model.regression import CountRegression
from jaxmix.threads import by_rows

# Below its unit, a dispersion or the odds of a zero is searched for on the scale of its root.
UNITS = {"dispersion": 1.0, "zero": 0.05}


class Prepared(NamedTuple):
    design: Design  # on the device, with no counts
    coordinates: Coordinates  # with units for a typical count of 1
    shares: dict[str, Array]  # the weights under which each part's columns are orthonormal
    transforms: list[np.ndarray]  # from each term's new effects to its own
    weight: Float[np.ndarray, " rows"]  # before padding
    row_mesh: Mesh | None

    def batch(self, counts: Float[np.ndarray, "sets rows"], mesh: Mesh | None = None) -> Batch:
        """A count that is NaN gets no weight. The mesh is one that divides the sets."""
        family = self.coordinates.template.family
        if family.max_count < math.inf and (counts > family.max_count).any():
            raise ValueError(
                f"The family {family.name} finds its probabilities from its generating function, for "
                f"counts up to {family.max_count:,}. The data have {np.nanmax(counts):,.0f}."
            )
        everywhere = split_along(mesh, None)
        design = jax.device_put(self.design, everywhere) if mesh else self.design
        coordinates, nobs = jax.device_put((self.coordinates, self.weight.sum()), everywhere)
        length, typical = len(design.weight), counts @ self.weight / self.weight.sum()
        by_set = split_along(mesh, 0)
        if np.isnan(typical).any():
            weight = np.where(np.isnan(counts), 0, self.weight)
            counts = np.nan_to_num(counts, nan=1)
            typical = np.vecdot(counts, weight) / np.maximum(weight.sum(axis=1), 1)
            design = design._replace(weight=jax.device_put(pad(weight, length), by_set))
        unit = np.tile(self.coordinates.unit, (len(counts), 1))
        if (at := self.coordinates.places.coef.get("dispersion")) is not None:
            # A dispersion starts to matter where it doubles the variance.
            unit[:, at] *= np.where(typical > 0, typical, 1)[:, None] ** (1 - family.power)
        # Padding has no weight, and the one count that every law allows.
        count = jax.device_put(pad(counts, length, 1), by_set or split_along(self.row_mesh, 1))
        coordinates = dataclasses.replace(coordinates, unit=jax.device_put(unit, by_set))
        return Batch(design._replace(count=count), coordinates, nobs, mesh)


def prepare(
    family: Family,
    design: Design,
    identified: dict[str, Identified],
    padding: Padding,
    row_mesh: Mesh | None = None,
) -> Prepared:
    length = round_up(len(design.count), math.lcm(padding.rows, row_mesh.size if row_mesh else 1))
    predictors, is_padding, unit = {}, [], []
    for part, known in identified.items():
        is_shared = part != "mean" and design.predictors[part].is_shared
        predictors[part] = (
            design.predictors[part]
            if is_shared
            else _rotate(design.predictors[part], known, length, padding)
        )
        width = len(predictors[part].columns)
        is_padding.append(np.arange(width) >= known.basis.rank)
        unit.append(np.full(width, UNITS.get(part, 0.0) * is_shared))
    weights = {part: design.weight * known.informative for part, known in identified.items()}
    shares = {part: pad(weight / weight.sum(), length) for part, weight in weights.items()}

    share = design.weight / design.weight.sum()
    transforms = [whitening(term, share) for term in design.terms]
    terms = tuple(
        dataclasses.replace(term, columns=x.T @ term.columns).map_rows(lambda x: pad(x, length))
        for term, x in zip(design.terms, transforms, strict=True)
    )
    padded = Design(None, pad(design.weight, length), predictors, terms, design.solver)
    factors = tuple(term.covariance for term in terms)
    entries = np.zeros(sum(len(factor.entries) for factor in factors))
    template = CountRegression(
        family, {part: np.zeros(len(x.columns)) for part, x in predictors.items()}, factors
    )
    coordinates = Coordinates(
        template, np.concatenate([*is_padding, entries > 0]), np.concatenate([*unit, entries])
    )
    if family.shapes or any(term.part != "mean" for term in terms):
        coordinates = dataclasses.replace(coordinates, dependents=_dependents(coordinates, terms))

    def sharding(x: np.ndarray) -> NamedSharding | None:
        return split_along(row_mesh, x.ndim - 1 if x.shape[-1] == length else None)

    arrays = with_idle_levels(padded, padding), shares
    without_counts, on_device = jax.device_put(arrays, row_mesh and jax.tree.map(sharding, arrays))
    return Prepared(without_counts, coordinates, on_device, transforms, design.weight, row_mesh)


def _dependents(coordinates: Coordinates, terms: tuple) -> tuple[tuple[int, tuple[int, ...]], ...]:
    places = coordinates.places
    through = [(x.part, own.entries) for x, own in zip(terms, places.group_factors, strict=True)]
    through += [("dispersion", places.coef[name]) for name in places.family.shapes]
    pairs = ((int(places.coef[part][0]), tuple(own.tolist())) for part, own in through)
    return tuple(pair for pair in pairs if coordinates.is_root[pair[0]])


def _rotate(predictor: Predictor, known: Identified, length: int, padding: Padding) -> Predictor:
    """Rows that the coefficients should not move are held still, by columns of 0."""
    rank, rows = known.basis.rank, len(known.informative)
    width = max(round_up(len(predictor.columns), padding.columns), padding.least_columns)
    columns = _aligned_zeros(width, length)
    rotation = known.basis.transform.T
    by_rows(lambda at: np.matmul(rotation, predictor.columns[:, at], out=columns[:rank, at]), rows)
    columns[:, np.flatnonzero(~known.informative)] = 0
    return Predictor(
        columns, pad(np.where(known.informative, predictor.offset, -FAR * known.separated), length)
    )


def pad(x: np.ndarray, length: int, fill: float = 0) -> np.ndarray:
    padded = _aligned_zeros(*x.shape[:-1], length, dtype=x.dtype)
    by_rows(lambda at: np.copyto(padded[..., at], x[..., at]), x.shape[-1])
    padded[..., x.shape[-1] :] = fill
    return padded


def _aligned_zeros(*shape: int, dtype: Any = float) -> np.ndarray:
    """On a CPU, JAX takes over an array that starts at a multiple of 64 bytes without a copy."""
    buffer = np.zeros(math.prod(shape) + 64, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + math.prod(shape)].reshape(shape)
