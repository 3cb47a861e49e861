"""Maximum likelihood for sets of counts on one design. Call it with 64-bit floats enabled."""

import functools
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Float

from jaxmix.estimate import readout, restricted
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.climbs import MarginalClimb, is_fragile, plain_climb
from jaxmix.estimate.identify import Identified, identify, identify_design
from jaxmix.estimate.integration import Integration, laplace_suffices
from jaxmix.estimate.objectives.base import Chosen
from jaxmix.estimate.prepare import Prepared, prepare
from jaxmix.estimate.readout import Reading
from jaxmix.estimate.results import Estimate
from jaxmix.estimate.search.highest import highest
from jaxmix.estimate.search.loop import Search
from jaxmix.estimate.search.rival import Rival
from jaxmix.estimate.start import Starts, starting_points
from jaxmix.estimate.warm_start import WarmStart
from jaxmix.likelihood.integrators.choice import ENOUGH, takes_quadrature
from jaxmix.model.design import Design
from jaxmix.model.families import Family
from jaxmix.model.padding import Padding
from jaxmix.model.regression import CountRegression

type Counts = Float[np.ndarray, "sets rows"]  # NaN where missing


class Estimator(NamedTuple):
    """The one driver. A single fit is a batch of one."""

    design: Design
    identified: dict[str, Identified]
    prepared: Prepared
    integration: Integration
    optimizer: optax.GradientTransformation | None = None

    @classmethod
    def for_any_counts(
        cls, family: Family, design: Design, integration: Integration, padding: Padding
    ) -> Self:
        """The design's own are ignored."""
        identified = identify_design(family, design)
        return cls(design, identified, prepare(family, design, identified, padding), integration)

    def maximize(
        self, batch: Batch, chosen: Chosen, warm_start: WarmStart | None = None, **rough: Any
    ) -> Search:
        """Each chosen set's highest maximum. Options of `plain_climb` make every climb such a one."""
        starts = starting_points(batch, self.prepared.shares, chosen)
        if warm_start:
            starts = starts._replace(first=warm_start.params(self.prepared, batch.coordinates))
        if rough or not batch.design.terms:
            climb = plain_climb(batch, optimizer=self.optimizer, **rough)
            return highest(climb, batch.coordinates, starts, chosen)[0]
        found, has_stalled = self._from_laplace(batch, starts, chosen)
        if not (self._can_do_without_laplace(batch) and np.any(has_stalled | ~found.converged)):
            return found
        climb = MarginalClimb(batch, ENOUGH, self.integration, self.optimizer).run
        return found.continued(chosen, highest(climb, batch.coordinates, starts, chosen)[0])

    def _can_do_without_laplace(self, batch: Batch) -> bool:
        """The trapezoid rule is slow, but needs nothing of the curvature."""
        is_free = self.integration is not Integration.LAPLACE
        return is_free and is_fragile(batch) and takes_quadrature(batch.design)

    def _from_laplace(self, batch: Batch, starts: Starts, chosen: Chosen) -> tuple[Search, Any]:
        """And whether any climb stalled."""

        def search(
            starts: Starts, chosen: Chosen, integration: Integration
        ) -> tuple[Search, Rival]:
            nodes = int(self.integration is not Integration.LAPLACE)
            climb = MarginalClimb(batch, nodes, integration, self.optimizer)
            return highest(climb.run, batch.coordinates, starts, chosen)

        if self.integration is not Integration.AS_NEEDED:
            found, seen = search(starts, chosen, self.integration)
            return found, seen.has_stalled
        found, seen = search(starts, chosen, Integration.LAPLACE)
        if np.any(seen.has_stalled) and self._can_do_without_laplace(batch):
            return found, seen.has_stalled
        suffices, errors = laplace_suffices(batch, found, chosen)
        found = found._replace(integral=found.integral._replace(error=errors))
        # Laplace's method may also put two maxima in the wrong order.
        if not (needy := chosen & (~suffices | (np.isfinite(seen.heights).sum(axis=0) > 1))).any():
            return found, False
        first = np.where(found.converged[:, None], found.best.params, starts.first)
        better, seen = search(starts._replace(first=first), needy, self.integration)
        return found.continued(needy, better), seen.has_stalled

    def read(self, batch: Batch, found: Search, counts: Counts) -> Reading:
        return readout.read(
            self.design, self.identified, batch.coordinates, found, ~np.isnan(counts)
        )


def estimate(
    family: Family,
    design: Design,
    *,
    integration: Integration = Integration.LAPLACE,
    optimizer: optax.GradientTransformation | None = None,
    mesh: Mesh | None = None,
    warm_start: WarmStart | None = None,
    is_restricted: bool = False,
) -> Estimate:
    """For the design's own counts. With a mesh, its devices divide the rows."""
    scale = design.weight.sum() / design.times.sum()
    if not (design.terms or is_restricted or 0.5 < scale < 2):
        # The search judges by standard errors. Here the weights' scale moves those and nothing else.
        even = design._replace(weight=design.weight / scale)
        own = estimate(family, even, optimizer=optimizer, mesh=mesh, warm_start=warm_start)
        return own.times(scale)
    integration = integration if design.terms else Integration.LAPLACE
    identified, counts = identify(family, design), design.count[None]
    with jax.set_mesh(mesh):
        prepared = prepare(family, design, identified, Padding.for_fit(design), mesh)
        estimator = Estimator(design, identified, prepared, integration, optimizer)
        batch = prepared.batch(counts)
        maximize = functools.partial(
            estimator.maximize, chosen=np.ones(1, bool), warm_start=warm_start
        )
        if not is_restricted:
            found = maximize(batch)
        elif integration is Integration.LAPLACE:
            found = restricted.jointly(maximize, batch)
        else:
            found = restricted.in_turn(maximize, batch)
    reading, found = jax.tree.map(
        lambda x: np.asarray(x)[0], (estimator.read(batch, found, counts), found)
    )
    return readout.in_full(reading, found, design, identified, prepared, is_restricted)


def starting_model(family: Family, design: Design) -> CountRegression:
    """Where a search would begin."""
    own = Estimator.for_any_counts(family, design, Integration.LAPLACE, Padding.for_fit(design))
    batch = own.prepared.batch(design.count[None])
    first = starting_points(batch, own.prepared.shares, np.ones(1, bool)).first
    model = batch.coordinates.unravel(batch.coordinates.leaves(first)[0][0])
    bases = {part: known.basis for part, known in own.identified.items()}
    coef = {part: x.transform @ model.coef[part][: x.rank] for part, x in bases.items()}
    pairs = zip(model.group_factors, own.prepared.transforms, strict=True)
    covariances = (x.with_matrix(readout.triangular(change @ x.matrix)[0]) for x, change in pairs)
    return CountRegression(family, coef, tuple(covariances))
