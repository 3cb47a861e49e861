"""A comparison of fits, and its report."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxmix.analysis import diagnosis
from jaxmix.analysis.comparison import sensitivity
from jaxmix.analysis.comparison.hypotheses import pairwise_tests
from jaxmix.analysis.comparison.refits import above_those_nested, under_one_method
from jaxmix.analysis.figures.comparison import comparison_figure
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.report import Printable, Report, Table, p_value, short
from jaxmix.messages import ConvergenceWarning, check_whole, quoted, warn
from jaxmix.model.families import Zeros

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEAST_DRAWS = 20  # with fewer, no p-value could fall below 0.05


class Comparison(Printable):
    """Several fits to the same rows.

    Attributes:
        table: Each fit's log-likelihood, number of parameters, AIC and BIC.
        tests: For each pair, a likelihood-ratio test if they are nested, or else two bootstrap tests.
        coefficients: Each one under each fit, with its 95 % interval, and if that `changes` side
            among the fits in which it has the same `meaning`.
        features: The share of zeros, upper quantiles and third factorial moment, beside the data's.
        method: How the groups were integrated out in all of these, or None if there are none.
    """

    def __init__(self, fits: dict[str, Fitted], draws: int, seed: int) -> None:
        check_whole("draws", draws, LEAST_DRAWS)
        _check_comparable(fits)
        fits, self.method, self._refitted = under_one_method(fits)
        if failed := [name for name, fit in fits.items() if diagnosis.failure(fit)]:
            raise ValueError(
                f"The fit {quoted(failed)} did not converge, so its likelihood cannot be compared."
            )
        fits, self._notes = above_those_nested(fits)
        for note in self._notes:
            warn(note, ConvergenceWarning)
        rows = {
            name: (fit.estimate.loglik, fit.parameters, fit.aic, fit.bic)
            for name, fit in fits.items()
        }
        self.table = pd.DataFrame(
            list(rows.values()), list(rows), ["loglik", "parameters", "aic", "bic"]
        )
        self.table["delta_aic"] = self.table["aic"] - self.table["aic"].min()
        self.tests = pairwise_tests(fits, draws, seed)
        self.coefficients = sensitivity.coefficients(fits)
        self.features = sensitivity.features(fits, seed)

    def plot(self) -> "Figure":
        """The coefficients under each fit, and each fit's features against the data's."""
        return comparison_figure(self.table, self.coefficients, self.features)

    def _report(self) -> Report:
        fits = [
            [name, f"{ll:.2f}", str(k), *(f"{x:.2f}" for x in rest)]
            for name, ll, k, *rest in self.table.itertuples()
        ]
        tests = [
            [
                f"{null}, against {other}",
                test,
                f"{statistic:.2f}",
                "-" if math.isnan(df) else f"{df:.0f}",
                p_value(p),
            ]
            for null, other, test, statistic, df, p in self.tests.itertuples(index=False)
        ]
        features = [[name, *map(short, values)] for name, *values in self.features.itertuples()]
        blocks: list[str | Table] = [
            Table(("Fit", "Log-likelihood", "Parameters", "AIC", "BIC", "ΔAIC"), fits)
        ]
        if self.method:
            refitted = (
                f" For that, {quoted(self._refitted)} was refitted." if self._refitted else ""
            )
            blocks.append(
                f"Group effects are integrated out by {self.method} in every fit.{refitted}"
            )
        blocks += [
            *self._notes,
            Table(("Null", "Test", "Statistic", "df", "p"), tests),
            "A small p is evidence against the null.",
        ]
        return Report.of(
            "Comparison of fits",
            [*blocks, *self._sensitivity(), Table(("Counts", *self.features), features)],
        )

    def _sensitivity(self) -> list[str | Table]:
        table = self.coefficients
        cells = table.apply(lambda row: "{} ({}, {})".format(*map(short, row.iloc[:3])), axis=1)
        changed = table.index[table["changes"]].unique("coefficient")
        unlike = table.index[table["meaning"] > 1].unique("coefficient")
        rows = [
            [
                name + " *" * (name in changed) + " †" * (name in unlike),
                *(cells.get((name, fit), "") for fit in self.table.index),
            ]
            for name in table.index.unique("coefficient")
        ]
        verdict = (
            f"* The conclusion on {quoted(changed)} depends on the fit: "
            "its interval is not on the same side of 0 in all."
            if len(changed)
            else "No conclusion changes: "
            "each interval is on the same side of 0, or holds it, in every fit that it is compared in."
        )
        caution = (
            "† It means different things in these fits, as a main effect does with and without an "
            "interaction. It is compared only where it means the same."
        )
        header = "Coefficient (95 % interval)", *self.table.index
        return [Table(header, rows), verdict, *[caution] * bool(len(unlike))]


def _check_comparable(fits: dict[str, Fitted]) -> None:
    (first, one), *others = fits.items()
    for name, fit in others:
        if not (
            np.array_equal(one.design.count, fit.design.count)
            and np.array_equal(one.design.times, fit.design.times)
        ):
            raise ValueError(
                f"`{first}` and `{name}` were fitted to different rows or counts ({one.nobs:,} and "
                f"{fit.nobs:,} observations). Drop the rows that either leaves out, and fit both again."
            )
        if not np.array_equal(one.design.weight, fit.design.weight):
            raise ValueError(
                f"`{first}` and `{name}` weigh the rows differently, so their likelihoods do not "
                "compare. Give both the same `weights=`."
            )
        if one.estimate.is_restricted != fit.estimate.is_restricted:
            raise ValueError(
                f"Only one of `{first}` and `{name}` was fitted by REML, whose likelihood does not "
                "compare with an ordinary one. Give both the same `reml=`."
            )
        if one.estimate.is_restricted and _mean_columns(one) != _mean_columns(fit):
            raise ValueError(
                f"`{first}` and `{name}` have different fixed effects, which REML integrates out, so "
                "their likelihoods do not compare. Fit both with `reml=False`."
            )
    if len({fit.specification.family.zeros is Zeros.TRUNCATED for fit in fits.values()}) > 1:
        raise ValueError(
            "A truncated likelihood is conditional on there being no zero, "
            "and compares only with another."
        )


def _mean_columns(fit: Fitted) -> set[bytes]:
    """Even another coding of the same factor would shift a restricted likelihood."""
    columns = fit.design.predictors["mean"].columns[~fit.estimate.parts["mean"].basis.aliased]
    return {(column + 0.0).tobytes() for column in columns}
