"""What `fit_law` returns."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxmix.analysis.diagnosis import REASONS
from jaxmix.analysis.inference import normal_quantile
from jaxmix.analysis.report import Report, Table, number
from jaxmix.api.settings import computing
from jaxmix.estimate.coordinates import unravel
from jaxmix.estimate.of_law import LawEstimate, ravel
from jaxmix.estimate.search.loop import Status
from jaxmix.laws.base import CountLaw
from jaxmix.messages import DataWarning, quoted, warn


class LawFit:
    """A fitted law. Its numbers are float64; `law` takes the caller's precision.

    Attributes:
        loglik: The log-likelihood at the estimate.
        nobs: The number of counts, each taken as often as its weight says.
    """

    def __init__(self, found: LawEstimate, nobs: float) -> None:
        self._found, self.loglik, self.nobs = found, found.loglik, int(nobs)

    def __repr__(self) -> str:
        state = f"loglik {self.loglik:.3f}" if self.converged else "NOT CONVERGED"
        return f"<LawFit: {type(self._found.law).__name__}, {state}>"

    @property
    def law(self) -> CountLaw:
        """The law at the estimate."""
        return jax.tree.map(jnp.asarray, self._found.law)

    @property
    def aic(self) -> float:
        return 2 * (self._parameters - self.loglik)

    @property
    def converged(self) -> bool:
        """Whether the search ended at a maximum, which the data determine."""
        return self._found.status is Status.CONVERGED

    @property
    def boundary(self) -> tuple[str, ...]:
        """The leaves whose estimate is infinite, as the log of a dispersion of 0 is."""
        return tuple(self._names[self._found.is_drifting].tolist())

    @property
    def failure(self) -> str | None:
        """Why the fit did not converge, if it did not."""
        if self.converged:
            return None
        advice = (
            "The counts may not tell some parameters apart: try a law with fewer."
            if self._found.status is Status.NOT_A_MAXIMUM
            else "Try another start. If a parameter has a bound, give the law its log or its logit."
        )
        return (
            f"The fit did not converge: after {self._found.steps} steps, "
            f"{REASONS[self._found.status]}. {advice} Do not rely on these estimates."
        )

    def estimate(self, function: Callable[[Any], Any], level: float = 0.95) -> pd.DataFrame:
        """`function(law)`, with its standard error and Wald interval by the delta method.

        The function gives a number, an array, or a dict of them, which names the rows.
        """
        z, found = normal_quantile(level), self._found
        if self.failure:
            raise ValueError(f"Only a fit at its maximum has intervals. {self.failure}")
        with computing():
            leaves = jnp.asarray(ravel(found.law))
            # A first call outside any transformation lets the law refuse what it cannot give.
            values = function(unravel(found.law, leaves))
            keys = list(values) if isinstance(values, dict) else None

            def as_vector(values: Any) -> Any:
                parts = jax.tree.leaves([values[key] for key in keys] if keys else values)
                return jnp.concatenate([jnp.ravel(jnp.asarray(x, float)) for x in parts])

            centre = np.asarray(as_vector(values))
            slopes = jax.jacfwd(lambda x: as_vector(function(unravel(found.law, x))))(leaves)
        slopes = np.where(found.is_held, 0, slopes)
        se = np.sqrt(abs(np.vecdot(slopes @ found.covariance, slopes)))
        # Near a boundary, or where the function is flat, a straight line says nothing of its error.
        is_unknown = (
            slopes[:, found.is_drifting].any(axis=1) | ~slopes.any(axis=1) | ~np.isfinite(centre)
        )
        if is_unknown.any():
            warn(
                "The delta method gives no interval for a value that depends on a parameter at its "
                "boundary, or that small changes in the parameters leave alone, as they do a "
                "quantile, or a chance of extinction of 1. Those intervals are NaN.",
                DataWarning,
            )
        se = np.where(is_unknown, np.nan, se)
        columns = {"estimate": centre, "se": se, "lower": centre - z * se, "upper": centre + z * se}
        return pd.DataFrame(columns, _labels({key: values[key] for key in keys}) if keys else None)

    def summary(self) -> Report:
        """The leaves, which are on the law's own unconstrained scales, with their standard errors."""
        found = self._found
        facts = [
            ["Observations", f"{self.nobs:,}"],
            ["Log-likelihood", f"{self.loglik:.3f}, with {self._parameters} parameters"],
            ["AIC", f"{self.aic:.2f}"],
            ["Converged", "yes" if self.converged else "NOT CONVERGED"],
        ]
        errors = np.sqrt(abs(np.diagonal(found.covariance)))
        rows = [
            [name, number(value), number(se) if se > 0 and self.converged else "-"]
            for name, value, se in zip(self._names.tolist(), ravel(found.law), errors, strict=True)
        ]
        blocks: list[str | Table] = [Table((), facts), Table(("Parameter", "Estimate", "SE"), rows)]
        if self.boundary:
            blocks.append(
                f"The likelihood is highest where {quoted(self.boundary)} is infinite. The other "
                "estimates are those of that limit, which is a simpler law."
            )
        if self.failure:
            blocks.append(self.failure)
        return Report.of(f"{type(found.law).__name__} law", blocks)

    @property
    def _parameters(self) -> int:
        return int(np.sum(~self._found.is_held))

    @property
    def _names(self) -> np.ndarray:
        leaves = jax.tree.leaves_with_path(self._found.law)
        return np.array(_labels({jax.tree_util.keystr(path).lstrip("."): x for path, x in leaves}))


def _labels(arrays: dict[Any, Any]) -> list[str]:
    return [
        f"{name}{list(place)}" if np.size(x) > 1 else str(name)
        for name, x in arrays.items()
        for place in np.ndindex(np.shape(x))
    ]
