"""Which rows are fitted, and whether their counts and weights make sense."""

from typing import Any, NamedTuple

import numpy as np

from jaxmix.formula.factors import one_number
from jaxmix.formula.language.tree import Expression
from jaxmix.formula.tables.table import Table
from jaxmix.formula.tables.totals import check_no_total
from jaxmix.messages import DataWarning, warn
from jaxmix.model.design import Design, Predictor, Predictors
from jaxmix.model.families import Family, Zeros


class Weights(NamedTuple):
    """The columns that `fit` takes under these names."""

    freq_weights: str | None = None
    weights: str | None = None

    @property
    def columns(self) -> list[str]:
        for argument, name in self._asdict().items():
            if not isinstance(name, str | None):
                raise TypeError(f"`{argument}` must be the name of a column.")
        return [name for name in self if name is not None]


class Usable(NamedTuple):
    """The rows with no missing value and a weight above 0."""

    table: Table
    positions: np.ndarray
    frequency: np.ndarray
    weight: np.ndarray | None

    def design(self, count: np.ndarray, predictors: Predictors) -> Design:
        frequency = _without_unexposed(self.frequency, count, predictors["mean"], self.table)
        if self.weight is None:
            return Design(count, frequency, predictors)
        return Design(count, frequency * self.weight, predictors, frequency=frequency)


def check_truncation(response: str, count: np.ndarray, family: Family, table: Table) -> None:
    if family.zeros is Zeros.TRUNCATED and not count.all():
        raise ValueError(
            f"With `truncated=True` no count can be 0, but `{response}` is 0 in "
            f"{table.row_name(int(np.argmin(count)))}. Drop the zeros, or model them with `hurdle=`."
        )


def check_counts(response: str, count: np.ndarray, family: Family, table: Table) -> None:
    check_truncation(response, count, family, table)
    check_no_total(f"`{response}`", count[None], table.row_name(-1))
    if not count.any():
        raise ValueError(
            f"`{response}` is 0 in every row, so its mean is 0 and there is nothing to fit."
        )
    if family.zeros.truncates and count.max() == 1:
        raise ValueError(
            f"`{response}` is never above 1, so a law of its positive counts has nothing to fit."
        )


def usable_rows(given: Table, names: Weights) -> Usable:
    is_used = given.is_complete
    if given.missing:
        tally = ", ".join(f"{gaps.sum()} in `{name}`" for name, gaps in given.missing.items())
        if not is_used.any():
            raise ValueError(f"Every row has a missing value: {tally}.")
        warn(
            f"Left out {np.sum(~is_used)} of {len(given)} rows for missing values: {tally}.",
            DataWarning,
        )
    table, positions = given.take(is_used), np.flatnonzero(is_used)
    frequency, weight = np.ones(len(table)), None
    if (name := names.freq_weights) is not None and len(table):
        column = Expression.of_column(name)
        frequency = whole_numbers(column, table.columns[name], table, "The frequency weight")
    if (name := names.weights) is not None and len(table):
        weight = one_number(Expression.of_column(name), table.columns[name])
        _require(
            np.isfinite(weight) & (weight >= 0),
            weight,
            table,
            f"The weight `{name}`",
            "a finite number",
        )
    if not (kept := (frequency > 0) & (weight is None or weight > 0)).any():
        raise ValueError(
            "There are no rows to fit" + (": every weight is 0." if len(table) else ".")
        )
    if kept.all():
        return Usable(table, positions, frequency, weight)
    weight = None if weight is None else weight[kept]
    return Usable(table.take(kept), positions[kept], frequency[kept], weight)


def whole_numbers(expression: Expression, values: Any, table: Table, role: str) -> np.ndarray:
    numbers = one_number(expression, values)
    whole = np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))
    _require(whole, numbers, table, f"{role} `{expression.name}`", "a whole number")
    return numbers


def _require(
    is_valid: np.ndarray, numbers: np.ndarray, table: Table, subject: str, kind: str
) -> None:
    if not is_valid.all():
        first = int(np.argmin(is_valid))
        raise ValueError(
            f"{subject} must be {kind}, 0 or more, but is {numbers[first]} in {table.row_name(first)}."
        )


def require_finite(is_valid: np.ndarray, subject: str, values: np.ndarray, table: Table) -> None:
    if not is_valid.all():
        first = int(np.argmin(is_valid))
        raise ValueError(
            f"{subject} is {values[first]} in {table.row_name(first)}, and must be finite. "
            f"Mend or drop the rows where it is not: there are {np.sum(~is_valid)}."
        )


def _without_unexposed(
    weight: np.ndarray, count: np.ndarray, predictor: Predictor, table: Table
) -> np.ndarray:
    """Weights that are 0 where the exposure is: such a row's count of 0 was certain."""
    unexposed = np.asarray(predictor.offset) == -np.inf
    if (impossible := unexposed & (count > 0)).any():
        first = int(np.argmax(impossible))
        raise ValueError(
            f"The exposure is 0 (an offset of -inf) in {table.row_name(first)}, which makes its "
            f"count of {count[first]:.0f} impossible. Mend the exposure, or drop the row."
        )
    return np.where(unexposed, 0, weight)
