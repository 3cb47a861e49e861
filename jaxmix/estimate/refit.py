"""The maxima for many sets of counts that are like those of a fit, to a few digits."""

import numpy as np
from jaxtyping import Float

from jaxmix.estimate.coordinates import Coordinates
from jaxmix.estimate.grouped_objective import GroupedObjective
from jaxmix.estimate.identify import identify_design
from jaxmix.estimate.loop import minimize
from jaxmix.estimate.objective import IndependentObjective, Params
from jaxmix.estimate.prepare import prepare
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression

MAX_STEPS = 60
TOLERANCE = 1e-4  # on the decrement: the log-likelihood is then good to half of it
LEAST_ROOT = 0.2  # a root or an SD that starts on its boundary could never leave it


class Refitter:
    """It starts every search from `model`, which must have been fitted to similar counts."""

    def __init__(self, model: CountRegression, design: Design, nodes: int | None) -> None:
        self._model, self._nodes = model, nodes or 0
        self._identified = identify_design(model.family, design)
        self._prepared = prepare(model.family, design, self._identified, padded=False)

    def maxima(self, counts: Float[np.ndarray, "sets rows"]) -> Float[np.ndarray, " sets"]:
        """Each set's log-likelihood, or NaN where the search did not settle."""
        batch = self._prepared.batch(counts)
        found = minimize(
            GroupedObjective(batch, self._nodes)
            if batch.design.groups
            else IndependentObjective(batch),
            self._start(batch.coordinates),
            counts.max(axis=1) > self._model.family.zeros.truncates,
            limit=MAX_STEPS,
            good_enough=TOLERANCE,
        )
        return np.where(found.converged, -found.best.value, np.nan)

    def _start(self, coordinates: Coordinates) -> Params:
        """The model's coordinates, moved off any boundary."""
        leaves, places = np.zeros(len(coordinates.is_held)), coordinates.places
        for part, known in self._identified.items():
            own = np.linalg.lstsq(known.basis.transform, self._model.coef[part])[0]
            leaves[places.coef[part][: len(own)]] = own
        for factor, at, transform in zip(
            self._model.group_factors,
            places.group_factors,
            self._prepared.group_transforms,
            strict=True,
        ):
            root = np.linalg.solve(transform, factor.placement @ factor.entries)
            root = np.linalg.cholesky(root @ root.T + (LEAST_ROOT / 2) ** 2 * np.eye(len(root)))
            leaves[at.entries] = factor.from_matrix(root, factor.blocks).entries
        params = coordinates.locate(leaves)
        return np.where(coordinates.is_root, np.maximum(params, LEAST_ROOT), params)
