"""What `fit_many` returns."""

import json

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh

from jaxmix.api.settings import computing
from jaxmix.devices import join_hosts
from jaxmix.estimate.loop import Status
from jaxmix.formula.specification import Specification
from jaxmix.many.fitted import FittedMany
from jaxmix.many.hypotheses import false_discovery_rates, p_values
from jaxmix.many.moderation import moderate
from jaxmix.messages import suggestion


class ManyFits:
    """One row for each response. Those that are all zeros, or did not converge, are NaN.

    Attributes:
        coef: The coefficients of the log mean: infinite where they fit a set of zeros.
        se: Their standard errors, as `fit` gives them. For tests use `test`, which allows for few rows.
        dispersion: That of maximum likelihood, or None for the Poisson.
        group_sd: The SD of the group intercept, or None if there is none.
        loglik: The log-likelihood, with all its constants.
        converged: Whether the response has a fit.
        status: `"converged"`, `"infinite estimate"` (which is a fit too), `"all zeros"` or `"failed"`.
    """

    def __init__(self, specification: Specification, fitted: FittedMany, mesh: Mesh | None) -> None:
        self._specification, self._fitted, self._mesh = specification, fitted, mesh
        owner = np.full(len(fitted.responses), jax.process_index())
        found, owners = join_hosts((fitted.estimates, owner), mesh)
        self._estimates, self._is_own = found, owners == jax.process_index()
        index = _response_names(fitted.responses.names, len(owners), mesh)
        names = specification.names("mean")

        def column(values: np.ndarray, name: str) -> pd.Series:
            return pd.Series(values, index, name=name, copy=True)

        self.coef, self.se = (
            pd.DataFrame(x, index, names, copy=True) for x in (found.coef, found.se)
        )
        self.dispersion = (
            column(found.dispersion, "dispersion") if specification.family.has_dispersion else None
        )
        self.group_sd = column(found.group_sd, "group_sd") if specification.groups else None
        self.loglik = column(found.loglik, "loglik")
        self.converged = column(found.status == Status.CONVERGED, "converged")
        kinds = [np.isinf(found.coef).any(axis=1), self.converged, found.status == Status.NOT_TRIED]
        labels = ["infinite estimate", "converged", "all zeros", "failed"]
        status = pd.Categorical.from_codes(np.select(kinds, [0, 1, 2], 3), labels)
        self.status = column(status, "status")

    def __repr__(self) -> str:
        tally = ", ".join(
            f"{n:,} {status}" for status, n in self.status.value_counts().items() if n
        )
        specification = self._specification
        return (
            f"<ManyFits: {specification.family.title}, {specification.formulas['mean']}; {tally}>"
        )

    def test(self, name: str) -> pd.DataFrame:
        """Each response's `estimate`, `p_value` and `fdr`, against a coefficient or a term being 0.

        The `estimate` of a term with several columns is NaN. On several hosts, all must call this.
        """
        places = self._specification.encoders["mean"].places
        aliased = self._fitted.estimator.basis.aliased
        name = name if name in places else str(name).replace('"', "'")
        if name not in places:
            raise ValueError(
                f"There is no coefficient or term `{name}`. {suggestion(str(name), places)}"
            )
        tested = np.isin(np.arange(len(aliased)), places[name]) & ~aliased
        if not tested.any():
            raise ValueError(f"`{name}` is aliased with earlier columns, so it cannot be tested.")
        found, family = self._estimates, self._specification.family
        if family.has_dispersion and np.max(found.residual_df) < 0.5:
            raise ValueError(
                "A test needs more rows than coefficients, to estimate the dispersion."
            )
        with computing():
            moderated = jax.tree.map(lambda x: x[self._is_own], moderate(found, family))
            p = join_hosts(p_values(self._fitted, tested, moderated), self._mesh)
        has_gaps = found.nobs < self._fitted.estimator.design.weight.sum()
        p = np.where(has_gaps & np.isnan(found.coef[:, tested]).any(axis=1), np.nan, p)
        estimate = found.coef[:, tested][:, 0] if tested.sum() == 1 else np.nan
        columns = {"estimate": estimate, "p_value": p, "fdr": false_discovery_rates(p)}
        return pd.DataFrame(columns, self.coef.index)


def _response_names(own: pd.Index | None, total: int, mesh: Mesh | None) -> pd.Index:
    if own is None:
        return pd.RangeIndex(total)
    if mesh is None or not mesh.is_multi_process:
        return own
    # Hosts exchange only arrays, so the names go as lines of JSON.
    line = json.dumps(own.tolist(), default=str) + "\n"
    lines = join_hosts(np.frombuffer(line.encode(), np.uint8), mesh).tobytes().splitlines()
    return pd.Index([name for line in lines for name in json.loads(line)])
