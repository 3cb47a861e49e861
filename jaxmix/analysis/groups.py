"""The group effects, their SDs and their correlations, under their names."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxmix.analysis.fitted import Fitted
from jaxmix.estimate.coordinates import IDLE_CURVATURE
from jaxmix.estimate.results import GroupEstimate
from jaxmix.formula.grouping import GroupEncoder

NEARLY_ONE = 1 - 1e-12
UNKNOWN = IDLE_CURVATURE**-0.5 / 2  # an SD in a part that has vanished has twice this error


class Spread(NamedTuple):
    """An SD or a correlation. `error` is its standard error, or on a boundary that of its root."""

    kind: str
    grouping: str
    effects: tuple[str, ...]
    estimate: float
    error: float
    is_on_boundary: bool

    @property
    def name(self) -> str:
        return ":".join([self.kind, self.grouping, *self.effects])

    def interval(self, z: float) -> tuple[float, float]:
        """Wald's, on a scale that has no bound: the logarithm, or Fisher's z."""
        if self.is_on_boundary:
            upper = z * self.error if self.error < UNKNOWN else np.inf
            return (0, upper) if self.kind == "sd" else (-1, 1)
        margin = np.array([-z, z]) * self.error
        with np.errstate(over="ignore"):
            if self.kind == "sd":
                low, high = self.estimate * np.exp(margin / self.estimate)
            else:
                low, high = np.tanh(np.arctanh(self.estimate) + margin / (1 - self.estimate**2))
        return low, high


def standard_deviations(fitted: Fitted) -> dict[str, pd.Series]:
    return {
        encoder.name: pd.Series(group.covariance.sd, encoder.effect_names, name="sd")
        for encoder, group in _named(fitted)
    }


def correlations(fitted: Fitted) -> dict[str, pd.DataFrame]:
    return {
        encoder.name: pd.DataFrame(_correlation(group), encoder.effect_names, encoder.effect_names)
        for encoder, group in _named(fitted)
    }


def effects(fitted: Fitted) -> dict[str, pd.DataFrame]:
    return {
        encoder.name: pd.DataFrame(
            group.standard_effects @ group.covariance.matrix.T, encoder.levels, encoder.effect_names
        )
        for encoder, group in _named(fitted)
    }


def effect_deviations(fitted: Fitted) -> dict[str, pd.DataFrame]:
    encoders, blocks = fitted.specification.groups, fitted.digest.effect_covariances
    return {
        encoder.name: pd.DataFrame(
            np.sqrt(np.diagonal(block, axis1=1, axis2=2)), encoder.levels, encoder.effect_names
        )
        for encoder, block in zip(encoders, blocks, strict=True)
    }


def spreads(fitted: Fitted) -> Iterator[Spread]:
    """Every SD, and every correlation that the model lets vary, with errors by the delta method."""
    for encoder, group in _named(fitted):
        names, factor, correlation = (
            encoder.effect_names,
            group.covariance.matrix,
            _correlation(group),
        )
        sd = group.covariance.sd
        with np.errstate(divide="ignore", invalid="ignore"):
            # Each error's effect on the covariance, relative to the product of the SDs.
            half = group.errors @ factor.T / np.outer(sd, sd)
        for i, name in enumerate(names):
            error = np.linalg.norm(sd[i] * half[:, i, i] if sd[i] else group.errors[:, i])
            yield Spread("sd", encoder.name, (name,), sd[i], float(error), sd[i] == 0)
        for i, j in itertools.combinations(range(len(names)), 2):
            if group.covariance.is_free[j, i] and sd[i] and sd[j]:
                r = correlation[i, j]
                error = np.linalg.norm(
                    half[:, i, j] + half[:, j, i] - r * (half[:, i, i] + half[:, j, j])
                )
                yield Spread(
                    "corr", encoder.name, (names[i], names[j]), r, float(error), abs(r) == 1
                )


def boundaries(fitted: Fitted) -> list[tuple[str, str]]:
    """Each group parameter that is on a boundary: its name, and what that means."""
    found = [spread for spread in spreads(fitted) if spread.is_on_boundary]
    explained = [(spread.name, _explain(spread)) for spread in found]
    for encoder, group in _named(fitted):
        if group.is_singular.any() and all(spread.grouping != encoder.name for spread in found):
            meaning = (
                f"The correlations of `{encoder.name}` are on the boundary: some of its "
                "effects determine another. Fewer effects would fit as well."
            )
            explained.append((f"corr:{encoder.name}", meaning))
    return explained


def _explain(spread: Spread) -> str:
    subject = f"{' and '.join(f'`{name}`' for name in spread.effects)} in `{spread.grouping}`"
    if spread.kind == "sd":
        return (
            f"The SD of {subject} is 0, on the boundary: these groups differ no more than chance "
            "allows. The other estimates are those of the model without that effect."
        )
    return (
        f"The correlation of {subject} is {spread.estimate:+.0f}, on the boundary: the data show only "
        "one way in which these groups differ. Try `||`, or fewer effects."
    )


def _correlation(group: GroupEstimate) -> np.ndarray:
    """NaN where an SD is 0."""
    with np.errstate(invalid="ignore"):
        unit = group.covariance.matrix / group.covariance.sd[:, None]
    product = unit @ unit.T
    is_perfect = (abs(product) > NEARLY_ONE) & (
        group.is_singular.any() | np.eye(len(unit), dtype=bool)
    )
    return np.where(is_perfect, np.sign(product), np.clip(product, -NEARLY_ONE, NEARLY_ONE))


def _named(fitted: Fitted) -> Iterator[tuple[GroupEncoder, GroupEstimate]]:
    return zip(fitted.specification.groups, fitted.estimate.groups, strict=True)
