"""The estimator for many responses on one design, a batch of them at a time."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from jaxmix.estimate.basis import ALIAS_TOLERANCE
from jaxmix.estimate.climbs import plain_climb
from jaxmix.estimate.estimator import Counts, Estimator, estimate
from jaxmix.estimate.integration import Integration
from jaxmix.estimate.objectives.base import Chosen, Params
from jaxmix.estimate.readout import Reading
from jaxmix.estimate.results import Estimate
from jaxmix.estimate.search.loop import Search, Status
from jaxmix.estimate.search.point import Point
from jaxmix.estimate.start import starting_points
from jaxmix.estimate.warm_start import WarmStart
from jaxmix.memory import free_bytes
from jaxmix.model.design import Design
from jaxmix.model.families import Family
from jaxmix.model.padding import Padding
from jaxmix.numerics.chunks import chunk_size
from jaxmix.threads import thread_count

CHUNKS_PER_BATCH, MOST_SETS = 8, 2**14  # a batch's last few steps cost one chunk each
MEMORY_SHARE = 0.25  # of what is free, for all the batches in hand
BYTES_PER_NUMBER = 64  # room for eight copies of a batch
HELD_TOLERANCE = 1e-9  # on the decrement, where only the log-likelihood is wanted


class Estimates(NamedTuple):
    """One row for each response. A parameter that the model lacks is 0."""

    coef: Float[np.ndarray, "sets columns"]
    se: Float[np.ndarray, "sets columns"]
    dispersion: Float[np.ndarray, " sets"]
    root_variance: Float[np.ndarray, " sets"]  # of the square root of a dispersion that is 0
    group_sd: Float[np.ndarray, " sets"]
    loglik: Float[np.ndarray, " sets"]
    status: Int[np.ndarray, " sets"]
    nobs: Float[np.ndarray, " sets"]
    mean_count: Float[np.ndarray, " sets"]
    informative: Float[np.ndarray, " sets"]  # the rows that no infinite coefficient fits exactly
    residual_df: Float[np.ndarray, " sets"]  # those, less the coefficients that they determine


class ManyEstimator:
    """The design's own counts are ignored. It has at most one grouping, with one effect."""

    def __init__(
        self, family: Family, design: Design, integration: Integration, mesh: Mesh | None
    ) -> None:
        self.family, self.design, self.integration, self.mesh = family, design, integration, mesh
        # There is no padding, since each set would pay for it.
        self._estimator = Estimator.for_any_counts(family, design, integration, Padding())
        self.basis, self._prepared = (
            self._estimator.identified["mean"].basis,
            self._estimator.prepared,
        )
        self.orthonormal = self.basis.transform.T @ design.predictors["mean"].columns

    def __reduce__(self) -> tuple:
        """Devices do not pickle, and what is on them would come back in the reader's precision."""
        return _unpickled, (self.family, self.design, self.integration)

    def batch_size(self, responses: int) -> int:
        """A power of two for each device, so that few sizes are ever compiled."""
        devices, size = self.mesh.size if self.mesh else 1, len(self._prepared.coordinates.is_held)
        numbers = len(self.design.weight) + size**2
        wanted = min(CHUNKS_PER_BATCH * chunk_size(1) / numbers, responses / devices, MOST_SETS)
        # Each thread holds a batch for every device.
        room = MEMORY_SHARE * free_bytes() / (BYTES_PER_NUMBER * numbers * devices * thread_count())
        doublings = min(np.ceil(np.log2(wanted)), np.floor(np.log2(max(room, 1))))
        return devices * 2 ** int(max(doublings, 0))

    def estimate(self, counts: Counts) -> Estimates:
        has_counts = (counts > 0).any(axis=1)
        chosen = has_counts & self._suits_a_batch(counts)
        batch = self._prepared.batch(counts, self.mesh)
        search = self._estimator.maximize(batch, chosen)
        found = self._tabulate(self._estimator.read(batch, search, counts), search, counts)
        for i in np.flatnonzero(has_counts & (found.status != Status.CONVERGED)):
            self._estimate_alone(counts[i], found, int(i))
        for column in found[:6]:
            column[found.status != Status.CONVERGED] = np.nan
        return found

    def maximize_at(
        self, counts: Counts, dispersion: Float[np.ndarray, " sets"], start: Params | None = None
    ) -> Point:
        """With the dispersions held, and no groups. The value is NaN where a search fails."""
        batch, chosen = self._prepared.batch(counts, self.mesh), np.isfinite(dispersion)
        coordinates, is_root = batch.coordinates, batch.coordinates.is_root
        if start is None:
            start = starting_points(batch, self._prepared.shares, chosen).first
        with np.errstate(divide="ignore"):
            start = np.where(is_root, coordinates.locate(np.log(dispersion)[:, None]), start)
        held = coordinates.holding(is_root)
        climb = plain_climb(
            dataclasses.replace(batch, coordinates=held), good_enough=HELD_TOLERANCE
        )
        found = climb(start, chosen, None)
        return found.best._replace(value=np.where(found.converged, found.best.value, np.nan))

    def carried_from(self, other: "ManyEstimator", params: Params) -> Params:
        """The coordinates that predict as another's do, whose columns these must span."""
        carried = np.zeros((len(params), len(self._prepared.coordinates.is_held)))
        own, theirs = (
            x._prepared.coordinates.places.coef["mean"][: x.basis.rank] for x in (self, other)
        )
        shares = self.design.weight / self.design.weight.sum()
        carried[:, own] = params[:, theirs] @ (other.orthonormal * shares @ self.orthonormal.T)
        return carried

    def with_columns(self, columns: Float[np.ndarray, "columns rows"]) -> "ManyEstimator":
        """The same model, but for the columns of the mean."""
        mean = self.design.predictors["mean"]._replace(columns=columns)
        design = self.design._replace(predictors=self.design.predictors | {"mean": mean})
        return ManyEstimator(self.family, design, self.integration, self.mesh)

    def alone(
        self, count: Float[np.ndarray, " rows"], warm_start: WarmStart | None = None
    ) -> tuple[Estimate, Design]:
        """One response's fit by the whole estimator, and the design that it has."""
        weight = np.where(np.isnan(count), 0, self.design.weight)
        design = self.design._replace(count=np.nan_to_num(count), weight=weight)
        found = estimate(self.family, design, integration=self.integration, warm_start=warm_start)
        return found, design

    def _suits_a_batch(self, counts: Counts) -> Chosen:
        """Whether the positive counts determine every coefficient, or else the search will show it.

        An exact Hessian follows a coefficient toward infinity, but a differenced one cannot. And
        neither can tell that missing rows have left a column aliased.
        """
        suits = np.array((counts > 0 if self.design.terms else ~np.isnan(counts)).all(axis=1))
        rows = self.orthonormal * np.sqrt(self.design.weight / self.design.weight.sum())
        for i in np.flatnonzero(~suits & bool(len(rows))):
            kept = rows[:, counts[i] > 0]
            suits[i] = np.linalg.eigvalsh(kept @ kept.T)[0] > np.sqrt(ALIAS_TOLERANCE)
        return suits | (not len(rows))

    def _tabulate(self, reading: Reading, found: Search, counts: Counts) -> Estimates:
        mean, spread = reading.parts["mean"], reading.parts.get("dispersion")
        weight, nothing = np.where(np.isnan(counts), 0, self.design.weight), np.zeros(len(counts))
        with np.errstate(over="ignore"):
            dispersion = np.exp(spread.estimate[:, 0]) if spread else nothing.copy()
        return Estimates(
            mean.estimate,
            mean.se,
            dispersion,
            spread.root_variance if spread else nothing.copy(),
            sum((own.sd[:, 0] for own in reading.covariances), nothing),
            -found.best.value,
            found.status,
            weight.sum(axis=1),
            np.nansum(counts * weight, axis=1) / np.maximum(weight.sum(axis=1), 1),
            *self._degrees_of_freedom(mean.settled),
        )

    def _estimate_alone(self, count: np.ndarray, found: Estimates, i: int) -> None:
        alone, _ = self.alone(count)
        assert alone.by_row is not None
        mean = alone.parts["mean"]
        found.coef[i], found.se[i] = mean.estimate, np.sqrt(np.diagonal(mean.covariance))
        lost = mean.basis.lost_since(self.basis) & np.isnan(count).any()
        found.coef[i, lost] = found.se[i, lost] = np.nan
        found.loglik[i], found.status[i] = alone.loglik, alone.status
        found.informative[i], found.residual_df[i] = self._degrees_of_freedom(
            alone.by_row.informative
        )
        if spread := alone.parts.get("dispersion"):
            found.dispersion[i] = np.exp(spread.estimate[0])
            found.root_variance[i] = spread.root_variance
        found.group_sd[i] = sum(group.covariance.sd[0] for group in alone.groups)

    def _degrees_of_freedom(
        self, informative: Bool[np.ndarray, "*sets rows"]
    ) -> tuple[np.ndarray, np.ndarray]:
        leverage = np.sum(self.orthonormal**2, axis=0) / self.design.weight.sum()
        return informative.sum(axis=-1).astype(float), informative @ (1 - leverage)


def _unpickled(family: Family, design: Design, integration: Integration) -> ManyEstimator:
    with jax.enable_x64(True):
        return ManyEstimator(family, design, integration, None)
