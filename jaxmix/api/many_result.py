"""What `fit_many` returns."""

import functools
import json
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh

from jaxmix.api.settings import computing
from jaxmix.devices import join_hosts
from jaxmix.estimate.search.loop import Status
from jaxmix.formula.specification import Specification
from jaxmix.many.adjusted import adjusted_variances, needs_adjusting
from jaxmix.many.fitted import FittedMany
from jaxmix.many.hypotheses import false_discovery_rates, run_test
from jaxmix.many.moderation import Moderated, moderate, rough_variances
from jaxmix.many.posing import pose
from jaxmix.messages import ConvergenceWarning, quoted, warn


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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_mesh": None}  # devices belong to their process

    def test(self, name: str) -> pd.DataFrame:
        """Each response's `estimate`, `p_value` and `fdr`, against a coefficient or a term being 0.

        A term is tested in the model without its interactions (type II), and its `estimate` is from
        that model: NaN if it has several contrasts. On several hosts, all must call this.
        """
        if self._mesh is None and not self._is_own.all():
            raise ValueError(
                "These fits were made on several hosts, and a pickle has the counts of only one. "
                "Call `test` before pickling."
            )
        with computing():
            hypothesis = pose(self._fitted.estimator, self._specification.encoders["mean"], name)
            outcome = run_test(self._fitted, hypothesis, self._moderated)
            coef, p, was_below = join_hosts(outcome, self._mesh)
        if was_below.any():
            warn(
                f"The fit of {quoted(self.coef.index[was_below])} was less likely than the one without "
                f"`{name}`, so it was no maximum. This test refitted it from there, and has NaN if that "
                "failed too. Do not rely on its row of `coef`.",
                ConvergenceWarning,
            )
        has_gaps = self._estimates.nobs < self._fitted.estimator.design.weight.sum()
        p = np.where(has_gaps & np.isnan(coef).any(axis=1), np.nan, p)
        estimate = coef[:, 0] if coef.shape[1] == 1 else np.nan
        columns = {"estimate": estimate, "p_value": p, "fdr": false_discovery_rates(p)}
        return pd.DataFrame(columns, self.coef.index)

    @functools.cached_property
    def _moderated(self) -> Moderated | None:
        """For this host's responses, from those of all. It serves every test."""
        found, family = self._estimates, self._specification.family
        if family.has_dispersion and np.max(found.residual_df) < 0.5:
            raise ValueError(
                "A test needs more rows than coefficients, to estimate the dispersion."
            )
        if not family.has_dispersion or self._specification.groups:
            return None

        def own[T](by_response: T) -> T:
            return jax.tree.map(lambda x: x[self._is_own], by_response)

        variances = rough_variances(found, family)
        if needs_adjusting(self._fitted.estimator):
            guess = moderate(variances, found, family).dispersion
            adjusted = adjusted_variances(self._fitted, own(variances), own(guess))
            variances = join_hosts(adjusted, self._mesh)
        return own(moderate(variances, found, family))


def _response_names(own: pd.Index | None, total: int, mesh: Mesh | None) -> pd.Index:
    if own is None:
        return pd.RangeIndex(total)
    if mesh is None or not mesh.is_multi_process:
        return own
    # Hosts exchange only arrays, so the names go as lines of JSON.
    line = json.dumps(own.tolist(), default=str) + "\n"
    lines = join_hosts(np.frombuffer(line.encode(), np.uint8), mesh).tobytes().splitlines()
    return pd.Index([name for line in lines for name in json.loads(line)])
