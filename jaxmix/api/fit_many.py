"""Fitting many responses on one design."""

from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxmix.api.arguments import choose_integration
from jaxmix.api.many_result import ManyFits
from jaxmix.api.settings import computing
from jaxmix.devices import as_line
from jaxmix.estimate.many import ManyEstimator
from jaxmix.estimate.search.loop import Status
from jaxmix.formula.rows import Weights
from jaxmix.formula.specification import specify
from jaxmix.formula.tables.responses import Responses
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.many.fitted import FittedMany
from jaxmix.messages import ConvergenceWarning, DataWarning, quoted, warn
from jaxmix.model.families import Zeros, find_family


def fit_many(
    formula: str,
    data: Any,
    counts: Any,
    *,
    family: str | type[PoissonMixture] = "nb2",
    method: str = "auto",
    mesh: Mesh | None = None,
) -> ManyFits:
    """Give each column of `counts` the fit that `fit` would, in batches of bounded memory.

    Args:
        formula: With no response, such as `"~ x + offset(log(e)) + (1 | g)"`. It may have one group
            intercept. It is run as Python, so it must be trusted.
        data: A pandas, Polars or Arrow table, or a dict of arrays.
        counts: An array, a table or a SciPy sparse matrix, with a row for each row of `data` and a
            column for each response. It is not copied, and `test` reads it again.
        family: As for `fit`.
        method: As for `fit`.
        mesh: Devices that divide the responses among them. If they are on several hosts, each host
            passes its own columns, and gets the results of all.
    """
    chosen, mesh = find_family(family, Zeros.PLAIN), as_line(mesh)
    if chosen.shapes:
        raise ValueError(
            f"`fit_many` takes no family with shapes, such as {chosen.name}. Use `fit`."
        )
    with computing():
        specification, design, source = specify(
            {"mean": formula}, data, chosen, Weights(), has_response=False
        )
    if [group.effect_names for group in specification.groups] not in ([], [["Intercept"]]):
        raise ValueError(
            "`fit_many` takes one group intercept, as in `(1 | g)`. For more, use `fit`."
        )
    responses = Responses(counts, data, source.positions, design.weight > 0)
    local = mesh and as_line(mesh.local_mesh)
    with computing():
        estimator = ManyEstimator(
            specification.family, design, choose_integration(method, design), local
        )
        fitted = FittedMany.of(estimator, responses)
        many = ManyFits(specification, fitted, mesh)

    found, names = fitted.estimates, np.array(specification.names("mean"))
    if estimator.basis.aliased.any():
        warn(
            f"Aliased: {quoted(names[estimator.basis.aliased])}. Its coefficient is NaN.",
            DataWarning,
        )
    if (missing := design.weight.sum() - found.nobs).any():
        warn(
            f"Left out {missing.sum():.0f} missing counts, of {np.count_nonzero(missing)} responses. "
            "A coefficient that the other rows do not determine is NaN.",
            DataWarning,
        )
    if failed := np.sum(~np.isin(found.status, [Status.CONVERGED, Status.NOT_TRIED])):
        warn(
            f"{failed} responses did not converge, and their results are NaN. See `status`.",
            ConvergenceWarning,
        )
    return many
