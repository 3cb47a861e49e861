"""What `fit` returns."""

__lazy_modules__ = [
    "jaxmix.analysis.checks.check",
    "jaxmix.analysis.prediction_intervals",
    "jaxmix.analysis.residuals",
    "jaxmix.storage",
]

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxmix.analysis import diagnosis, groups, inference, prediction
from jaxmix.analysis.checks.check import CheckReport
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction_intervals import prediction_intervals
from jaxmix.analysis.profile import profile_intervals
from jaxmix.analysis.report import Report
from jaxmix.analysis.residuals import residuals
from jaxmix.analysis.robust import robust_covariance
from jaxmix.analysis.simulation import simulate
from jaxmix.analysis.summary import summarize
from jaxmix.api.settings import computing
from jaxmix.laws.base import CountLaw
from jaxmix.likelihood.function import LogLikelihood
from jaxmix.model.regression import CountRegression
from jaxmix.storage import files


class Fit:
    """A fitted regression. Its numbers are float64; its JAX objects take the caller's precision."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def __repr__(self) -> str:
        specification = self._fitted.specification
        state = f"loglik {self.loglik:.3f}" if self.converged else "NOT CONVERGED"
        return f"<Fit: {specification.family.title}, {specification.formulas['mean']}, {state}>"

    @property
    def loglik(self) -> float:
        """The log-likelihood with all its constants, so that families compare."""
        return self._fitted.estimate.loglik

    @property
    def aic(self) -> float:
        """A parameter on a boundary counts; an aliased one does not."""
        return self._fitted.aic

    @property
    def bic(self) -> float:
        """With `nobs` as the number of observations."""
        return self._fitted.bic

    @property
    def nobs(self) -> int:
        """The number of observations, counting each row as often as its `freq_weights`."""
        return self._fitted.nobs

    @property
    def index(self) -> pd.Index:
        """The rows that were fitted: their labels in a pandas frame, else their positions."""
        return self._fitted.source.index

    @property
    def coef(self) -> pd.Series:
        """The coefficients of the log mean."""
        return inference.coefficients(self._fitted, "mean")

    @property
    def se(self) -> pd.Series:
        """The standard errors of `coef`."""
        return inference.standard_errors(self._fitted, "mean")

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of `coef`, from the observed information of all the parameters."""
        return inference.covariance(self._fitted, "mean")

    @property
    def dispersion(self) -> float | None:
        """The dispersion in the summary's variance function, or None if the rows do not share one."""
        return inference.dispersion(self._fitted)

    @property
    def dispersion_coef(self) -> pd.Series | None:
        """The coefficients of `dispersion_formula`, for the log dispersion."""
        return self._if_modelled("dispersion", inference.coefficients)

    @property
    def dispersion_se(self) -> pd.Series | None:
        """The standard errors of `dispersion_coef`."""
        return self._if_modelled("dispersion", inference.standard_errors)

    @property
    def shapes(self) -> pd.Series:
        """The family's further parameters, such as the Poisson-Tweedie's `power`. Most have none."""
        names = list(self._fitted.specification.family.shapes)
        return self.variance_confint()["estimate"][names]

    @property
    def zero_coef(self) -> pd.Series | None:
        """The coefficients of the logit of an extra zero or, in a hurdle model, of any zero."""
        return self._if_modelled("zero", inference.coefficients)

    @property
    def zero_se(self) -> pd.Series | None:
        """The standard errors of `zero_coef`."""
        return self._if_modelled("zero", inference.standard_errors)

    @property
    def group_sd(self) -> dict[str, pd.Series]:
        """For each grouping, the SD of each of its effects. One outside the mean is as `"zero:g"`."""
        return groups.standard_deviations(self._fitted)

    @property
    def group_corr(self) -> dict[str, pd.DataFrame]:
        """For each grouping, the correlation matrix of its effects."""
        return groups.correlations(self._fitted)

    @property
    def group_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, the most probable effects of each level."""
        return groups.effects(self._fitted)

    @property
    def group_effects_sd(self) -> dict[str, pd.DataFrame]:
        """The SDs of `group_effects` given the data, with the parameters held at their estimates."""
        with computing():
            return groups.effect_deviations(self._fitted)

    @property
    def converged(self) -> bool:
        """Whether the search ended at a maximum. If not, `summary` says why."""
        return diagnosis.failure(self._fitted) is None

    @property
    def boundary(self) -> tuple[str, ...]:
        """What ended on one: a variance at 0, a correlation at ±1, or an infinite coefficient."""
        return diagnosis.boundary(self._fitted)

    @property
    def model(self) -> CountRegression:
        """The estimate as an Equinox module, whose leaves are finite and unconstrained."""
        return jax.tree.map(jnp.asarray, self._fitted.estimate.model)

    def log_likelihood(self, model: CountRegression) -> Array:
        """The marginal log-likelihood, as a pure JAX function of a module like `model`.

        It is by Laplace's method if the fit was, and otherwise accurate at any model. Under
        `reml=True` it is still the ordinary likelihood.
        """
        design, estimate = self._fitted.design, self._fitted.estimate
        return LogLikelihood.of(design, estimate.model, not estimate.nodes, estimate.effects)(model)

    def confint(
        self, *, level: float = 0.95, method: str = "wald", exp: bool = False
    ) -> pd.DataFrame:
        """`"wald"` or `"profile"` intervals for `coef`. With `exp`, for the rate ratios."""
        if method not in ("wald", "profile"):
            raise ValueError(f"`method` must be 'wald' or 'profile', not {method!r}.")
        with computing():
            intervals = (
                profile_intervals(self._fitted, level)
                if method == "profile"
                else inference.wald_intervals(self._fitted, "mean", level)
            )
        return np.exp(intervals) if exp else intervals

    def robust_cov(self, *, cluster: str | None = None) -> pd.DataFrame:
        """The sandwich covariance of `coef`, by rows or by the levels of the column `cluster`."""
        with computing():
            return robust_covariance(self._fitted, cluster)

    def variance_confint(self, *, level: float = 0.95) -> pd.DataFrame:
        """Group SDs, correlations, a shared dispersion and shapes: `estimate`, `lower` and `upper`."""
        return inference.variance_intervals(self._fitted, level)

    def predict(self, data: Any = None, *, groups: str = "fitted") -> np.ndarray:
        """The expected count of each row of `data`, or of each fitted row; NaN if a value is missing.

        `groups` is `"fitted"` for each group's own effects, `"zero"` for effects of 0, or `"new"` for
        the average over groups, which is also what a group that the fit has not seen gets.
        """
        with computing():
            predicted = prediction.predict(self._fitted, data, groups)
            return predicted.to_given_rows(predicted.mean)

    def law(self, data: Any = None, *, groups: str = "fitted") -> CountLaw:
        """The law of each row of `data`, or of each fitted row. That of a new group is an error."""
        return prediction.laws(self._fitted, data, groups)

    def predict_interval(
        self, data: Any = None, *, of: str = "count", level: float = 0.95, groups: str = "fitted"
    ) -> pd.DataFrame:
        """For each row, `lower` and `upper`: of a new `"count"`, or of its `"mean"`.

        Both allow for the error of the estimates and of the fitted group effects.
        """
        with computing():
            return prediction_intervals(self._fitted, data, of, level, groups)

    def residuals(self, data: Any = None, *, kind: str = "quantile", seed: int = 0) -> np.ndarray:
        """Randomized `"quantile"` residuals, which are normal if the model is right, or `"pearson"`."""
        with computing():
            return residuals(self._fitted, data, kind, seed)

    def simulate(
        self, data: Any = None, *, draws: int = 1000, groups: str = "fitted", seed: int = 0
    ) -> np.ndarray:
        """Counts of shape (draws, rows). With `groups="new"`, each draw has its own group effects."""
        with computing():
            return simulate(self._fitted, data, draws, groups, seed)

    def check(
        self,
        data: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        draws: int = 1000,
        seed: int = 0,
    ) -> "CheckReport":
        """Set the data against simulations from the fit, and say what is off.

        Association is checked within the model's groups, the data's other columns of labels, and any
        columns named in `by`.
        """
        with computing():
            return CheckReport(self._fitted, data, by, draws, seed)

    def summary(self) -> Report:
        """The fit as text, which a notebook shows as tables."""
        return summarize(self._fitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for `jm.load`. It has the levels and their effects, but no row of the data."""
        with computing():
            files.save(self._fitted, Path(path))

    def _if_modelled(
        self, part: str, table: Callable[[Fitted, str], pd.Series]
    ) -> pd.Series | None:
        return table(self._fitted, part) if part in self._fitted.specification.formulas else None
