"""Maximum likelihood for sets of counts on one design. Call it with 64-bit floats enabled."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Float

from jaxmix.estimate import readout
from jaxmix.estimate.batch import Batch
from jaxmix.estimate.climbs import MarginalClimb, plain_climb
from jaxmix.estimate.identify import Identified, identify, identify_design
from jaxmix.estimate.integration import Integration, laplace_suffices
from jaxmix.estimate.objectives.base import Chosen
from jaxmix.estimate.prepare import Prepared, prepare
from jaxmix.estimate.readout import Estimate, Reading
from jaxmix.estimate.search.highest import highest
from jaxmix.estimate.search.loop import Search
from jaxmix.estimate.start import Starts, starting_points
from jaxmix.estimate.warm_start import WarmStart
from jaxmix.model.design import Design
from jaxmix.model.families import Family
from jaxmix.model.padding import Padding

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
        if rough or not self.design.terms:
            climb = plain_climb(batch, optimizer=self.optimizer, **rough)
            return highest(climb, batch.coordinates, starts, chosen)[0]
        if self.integration is not Integration.AS_NEEDED:
            return self._marginal(batch, starts, chosen, self.integration)[0]
        found, has_rivals = self._marginal(batch, starts, chosen, Integration.LAPLACE)
        # Laplace's method may also put two maxima in the wrong order.
        if not (needy := chosen & (has_rivals | ~laplace_suffices(batch, found, chosen))).any():
            return found
        starts = starts._replace(
            first=np.where(found.converged[:, None], found.best.params, starts.first)
        )
        return found.continued(needy, self._marginal(batch, starts, needy, self.integration)[0])

    def read(self, batch: Batch, found: Search, counts: Counts) -> Reading:
        return readout.read(
            self.design, self.identified, batch.coordinates, found, ~np.isnan(counts)
        )

    def _marginal(
        self, batch: Batch, starts: Starts, chosen: Chosen, integration: Integration
    ) -> tuple[Search, Chosen]:
        nodes = int(self.integration is not Integration.LAPLACE)
        climb = MarginalClimb(batch, nodes, integration, self.optimizer)
        return highest(climb.run, batch.coordinates, starts, chosen)


def estimate(
    family: Family,
    design: Design,
    *,
    integration: Integration = Integration.LAPLACE,
    optimizer: optax.GradientTransformation | None = None,
    mesh: Mesh | None = None,
    warm_start: WarmStart | None = None,
) -> Estimate:
    """For the design's own counts. With a mesh, its devices divide the rows."""
    identified, counts = identify(family, design), design.count[None]
    with jax.set_mesh(mesh):
        prepared = prepare(family, design, identified, Padding.for_fit(design), mesh)
        estimator = Estimator(design, identified, prepared, integration, optimizer)
        batch = prepared.batch(counts)
        found = estimator.maximize(batch, np.ones(1, bool), warm_start)
    reading, found = jax.tree.map(
        lambda x: np.asarray(x)[0], (estimator.read(batch, found, counts), found)
    )
    return readout.in_full(reading, found, design, identified, prepared)
