"""The law and the expected count of each row."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxmix.analysis.fitted import Fitted
from jaxmix.formula.specification import GROUP_MEANINGS, NewRows
from jaxmix.laws.base import CountLaw
from jaxmix.messages import DataWarning, suggestion, warn
from jaxmix.model.averaged import Averaged, averaged_logit
from jaxmix.model.blocks import by_blocks
from jaxmix.model.design import Predictors
from jaxmix.model.families import Family, Zeros
from jaxmix.programs.program import program

CERTAIN = 15.0  # a log mean below minus this, or a zero's logit above it, leaves only zeros


class Predicted(NamedTuple):
    """The rows that have no missing value, and their predictors: NaN where the fit cannot tell."""

    family: Family
    rows: NewRows
    linear: dict[str, Any]  # with the effects of the groups that the fit has seen
    variance: dict[
        str, np.ndarray
    ]  # that the other groups add to each part; the mean always has one

    @property
    def size(self) -> int:
        return len(self.variance["mean"])

    @property
    def centre(self) -> dict[str, Any]:
        """The predictors, with the probability of a zero averaged over new groups."""
        if not np.any(variance := self.variance.get("zero", 0)):
            return self.linear
        return self.linear | {"zero": averaged_logit(self.linear["zero"], np.sqrt(variance))}

    @property
    def dispersion_sd(self) -> np.ndarray | None:
        variance = self.variance.get("dispersion", np.zeros(0))
        return np.sqrt(variance) if variance.any() else None

    @property
    def law(self) -> CountLaw | Averaged:
        if self.variance["mean"].any() or self.dispersion_sd is not None:
            sd = np.sqrt(self.variance["mean"])
            return Averaged(self.family, self.centre, sd, self.dispersion_sd)
        return self.family.law(self.centre)

    @property
    def mean(self) -> np.ndarray:
        if not self.family.zeros.truncates:
            log_mean = self.linear["mean"] + self.variance["mean"] / 2
            return expected_counts(self.family, self.centre | {"mean": log_mean})
        return np.where(self.linear["mean"] == -np.inf, 0, by_blocks(_mean, self.law))

    def to_given_rows(self, values: Any) -> np.ndarray:
        """With NaN in the rows that had a missing value."""
        given = np.full((*np.shape(values)[:-1], len(self.rows.complete)), np.nan)
        given[..., self.rows.complete] = values
        return given


def expected_counts(family: Family, linear: dict[str, Any]) -> np.ndarray:
    if family.zeros is Zeros.PLAIN:
        with np.errstate(over="ignore"):
            return np.exp(linear["mean"])
    return by_blocks(_mean, family.law(linear))


@program
def _mean(law: CountLaw | Averaged) -> Array:
    return law.mean


def predict(fitted: Fitted, data: Any, groups: str, *, with_labels: bool = False) -> Predicted:
    """`with_labels` tells new groups apart, even if none of them is to have its fitted effects."""
    if groups not in GROUP_MEANINGS:
        raise ValueError(
            f"`groups` cannot be `{groups}`. {suggestion(str(groups), GROUP_MEANINGS)}"
        )
    if data is None:
        rows = NewRows.of(fitted.design, groups)
    else:
        rows = fitted.specification.encode(data, groups, with_labels=with_labels)
    model = fitted.estimate.model
    linear = model.linear(rows.predictors, rows.seen, fitted.estimate.effects if rows.terms else ())
    known = is_determined(fitted, rows.predictors, linear)
    if not known.all():
        warn(
            f"The prediction is NaN in {np.sum(~known)} rows, which depend on an aliased coefficient: "
            "no fitted row had their combination of values.",
            DataWarning,
        )
    variance = {"mean": np.zeros(len(known))}
    for term, own in zip(rows.terms, model.group_factors, strict=False):
        added = sum(a * a for a in term.loadings(own.matrix)) * (term.codes < 0)
        variance[term.part] = variance.get(term.part, 0) + added
    linear = {part: np.where(known, x, np.nan) for part, x in linear.items()}
    if fitted.specification.family.zeros is Zeros.HURDLE:
        linear["zero"][linear["mean"] == -np.inf] = np.inf  # with no exposure, no hurdle is crossed
    return Predicted(fitted.specification.family, rows, linear, variance)


def laws(fitted: Fitted, data: Any, groups: str) -> CountLaw:
    predicted = predict(fitted, data, groups)
    if unseen := np.any([term.codes < 0 for term in predicted.rows.terms], axis=0).sum():
        raise ValueError(
            f"{unseen} rows are in new groups, which the fit has not seen. Such a row's law is not "
            "in the family. Use `predict`, `predict_interval` or `simulate`, or `groups='zero'`."
        )
    linear: dict[str, Any] = {
        part: predicted.to_given_rows(x) for part, x in predicted.linear.items()
    }
    return predicted.family.law(linear)


def is_determined(
    fitted: Fitted, predictors: Predictors, linear: dict[str, np.ndarray]
) -> np.ndarray:
    parts = fitted.estimate.parts
    fixed = {part: parts[part].basis.determines(x.columns) for part, x in predictors.items()}
    known = functools.reduce(operator.and_, fixed.values()) | (linear["mean"] == -np.inf)
    # Where one part makes the count certain, the others do not matter.
    if fitted.digest.separated_rows:
        known |= fixed["mean"] & (linear["mean"] < -CERTAIN)
    if "zero" in parts and np.isinf(parts["zero"].estimate).any():
        known |= fixed["zero"] & (linear["zero"] > CERTAIN)
    return known
