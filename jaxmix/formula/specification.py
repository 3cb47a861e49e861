"""A whole model's formulas, read against the data."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxmix.effects.terms.grouping import Grouping
from jaxmix.formula import rows
from jaxmix.formula.encoding import Encoder, learn
from jaxmix.formula.grouping import GroupEncoder, Named, learn_groups, with_groups
from jaxmix.formula.language import evaluation
from jaxmix.formula.language.scope import caller_scope
from jaxmix.formula.language.terms import CONSTANT, Parser, Terms
from jaxmix.formula.language.tree import Expression, uses
from jaxmix.formula.offsets import check_logged
from jaxmix.formula.tables.ambiguity import check_compared, check_predictor
from jaxmix.formula.tables.columns import ColumnType
from jaxmix.formula.tables.frames import column_names, read_table, snapshot
from jaxmix.formula.tables.labels import Values, as_labels
from jaxmix.formula.tables.table import Table
from jaxmix.messages import DataWarning, warn
from jaxmix.model.design import Design, Predictor, Predictors
from jaxmix.model.families import FAMILIES, Family

GROUP_MEANINGS = "fitted", "zero", "new"


class NewRows(NamedTuple):
    """Rows to predict for."""

    predictors: Predictors
    terms: list[Grouping]  # in which the code of a level that the fit has not seen is below 0
    complete: Bool[np.ndarray, " given"]  # which of the given rows these are

    @classmethod
    def of(cls, design: Design, meaning: str) -> Self:
        terms = [] if meaning == "zero" else list(design.terms)
        if meaning == "new":
            terms = [dataclasses.replace(term, codes=-1 - term.codes) for term in terms]
        return cls(design.predictors, terms, np.ones(len(design.count), bool))

    @property
    def seen(self) -> list[Grouping]:
        """The terms, with no effect in the rows of new levels."""
        return [
            dataclasses.replace(x, codes=np.maximum(x.codes, 0), columns=x.columns * (x.codes >= 0))
            for x in self.terms
        ]


class Source(NamedTuple):
    """Where the fitted rows came from."""

    data: Any  # the user's table, for columns that a check or a cluster may ask for later
    positions: Int[np.ndarray, " rows"]
    index: pd.Index  # the names of those rows
    factors: dict[str, Values]  # their values in the columns that the mean takes as labels

    @property
    def labels(self) -> pd.DataFrame:
        columns = {name: as_labels(values).categorical() for name, values in self.factors.items()}
        return pd.DataFrame(columns, self.index)


class Specification(NamedTuple):
    """All that turns a data frame into a model's predictors."""

    formulas: dict[str, str]  # as given, for each part that has one
    response: Expression | None  # None if the counts come from elsewhere
    weighting: rows.Weights
    family: Family
    encoders: dict[str, Encoder]
    groups: tuple[GroupEncoder, ...]
    types: dict[str, ColumnType]  # of each column that an expression reads
    left_out: int  # rows with a missing value
    row_effect: str | None  # the grouping with one row a level that made a Poisson fit a PLN one

    def names(self, part: str) -> list[str]:
        return self.encoders[part].names

    def is_shared(self, part: str) -> bool:
        """Whether one value of this part serves all the rows."""
        return self.encoders[part].is_shared and all(group.part != part for group in self.groups)

    def read(self, data: Any, names: list[str]) -> Table:
        """These columns, with the gaps that the formulas see to."""
        return read_table(data, names).keeping_gaps(
            x for x in self.types if self.types[x].keeps_gaps
        )

    def encode(self, data: Any, meaning: str, *, with_labels: bool = False) -> NewRows:
        """Only the columns that this meaning of the groups needs are read."""
        groups = () if meaning == "zero" else self.groups
        encoders = [*self.encoders.values(), *(one for group in groups for one in group.effects)]
        columns = [name for one in encoders for x in one.expressions for name in x.columns()]
        by = [name for group in groups if meaning == "fitted" or with_labels for name in group.by]
        given = self.read(data, columns + by)
        complete = given.is_complete
        return self.encode_table(given.take(complete), meaning)._replace(complete=complete)

    def encode_table(self, given: Table, meaning: str) -> NewRows:
        """For complete rows. A grouping whose labels are not among the columns counts as new."""
        table = given.with_types(self.types)
        predictors = {part: encoder.encode(table) for part, encoder in self.encoders.items()}
        groups = [
            group.encode(given, table, all_new=meaning == "new")
            for group in (() if meaning == "zero" else self.groups)
        ]
        return NewRows(predictors, groups, np.ones(len(table), bool))


def specify(
    formulas: dict[str, str],
    data: Any,
    family: Family,
    weighting: rows.Weights,
    *,
    has_response: bool = True,
) -> tuple[Specification, Design, Source]:
    """With no response, the counts come from elsewhere, and those of the design are 0."""
    weights = weighting.columns
    response, sides = _parse(formulas, data, weights, has_response)
    expressions = [
        *filter(None, [response]),
        *(x for one in sides.values() for x in one.expressions),
    ]
    columns = [name for expression in expressions for name in expression.columns(in_fit=True)]
    others = weights + [x for side in sides.values() for term in side.groups for x in term.by]
    filled = set(columns).difference(
        others, *(set(x.columns(in_fit=True)) - x.filled_columns() for x in expressions)
    )
    given = read_table(data, columns + others).keeping_gaps(filled)
    _check_text(given, [*expressions, *map(Expression.of_column, weights)])
    table, positions, weight, _ = usable = rows.usable_rows(given, weighting)

    count = np.zeros(len(table))
    if response:
        response, values = evaluation.learn(response, table, weight)
        count = rows.whole_numbers(response, values, table, "The response")
        rows.check_counts(response.name, count, family, table)
    encoders, predictors = {}, {}
    for part, side in sides.items():
        encoders[part], predictors[part] = learn(side, table, weight, is_mean=part == "mean")
        for offset in encoders[part].offsets:
            check_logged(offset, table, predictors[part].columns, count)
    groups = learn_groups({part: side.groups for part, side in sides.items()}, table, weight)
    row_effect = (
        None if weighting.weights else _find_row_effect(groups, family, predictors["mean"], weight)
    )
    if row_effect:
        family, groups = FAMILIES["pln"], [pair for pair in groups if pair[0].name != row_effect]
    for part in ["dispersion"] * family.has_dispersion + list(family.shapes):
        if part not in sides:
            encoders[part], predictors[part] = learn(CONSTANT, table, weight, is_mean=False)

    types = {name: ColumnType.of(table.columns[name], name in filled) for name in columns}
    left_out = int(np.sum(~given.is_complete))
    specification = Specification(
        formulas,
        response,
        weighting,
        family,
        encoders,
        tuple(encoder for encoder, _ in groups),
        types,
        left_out,
        row_effect,
    )
    labels = {name: table.columns[name] for name in encoders["mean"].label_columns}
    source = Source(snapshot(data), positions, table.index, labels)
    return specification, with_groups(usable.design(count, predictors), groups), source


def _parse(
    formulas: dict[str, str], data: Any, weights: list[str], has_response: bool
) -> tuple[Expression | None, dict[str, Terms]]:
    """The response and each part's terms."""
    parser = Parser(column_names(data), caller_scope())
    parser.reserve(weights)
    response, terms = parser.read(formula := formulas["mean"])
    if has_response and not response:
        raise ValueError(f"The formula must have the form `count ~ terms`, but is `{formula}`.")
    if response and not has_response:
        raise ValueError(
            f"With many responses the formula has the form `~ terms`, not `{formula}`."
        )
    sides = {"mean": terms}
    for part in [part for part in formulas if part != "mean"]:
        left, sides[part] = parser.read(formula := formulas[part])
        if left:
            raise ValueError(
                f"A formula for the zeros or the dispersion has the form `~ terms`, not `{formula}`."
            )
    return response, sides


def _check_text(table: Table, expressions: list[Expression]) -> None:
    """Each column as strictly as the expressions leave open what its text means."""
    taken_as_given = []
    for expression in expressions:
        for name, user in uses(expression.tree):
            if user is None or not user.takes_labels:
                taken_as_given.append(name)
            elif not user.makes_factor:
                check_compared(table, name, expression.source)
    for name in dict.fromkeys(taken_as_given):
        check_predictor(table, name)


def _find_row_effect(
    groups: list[Named], family: Family, mean: Predictor, weight: np.ndarray
) -> str | None:
    """The grouping, if any, whose one intercept for each row turns this Poisson into the PLN."""
    for encoder, _ in groups:
        has_intercept = encoder.part == "mean" and "Intercept" in encoder.effect_names
        if len(encoder.levels) < weight.sum() or not has_intercept:
            continue
        if family.has_dispersion:
            warn(
                f"`{encoder.name}` has one row in each level, so its intercept competes with the "
                "dispersion. Drop the term; `family='pln'` is a Poisson with it.",
                DataWarning,
            )
        elif (
            family == FAMILIES["poisson"]
            and len(encoder.effect_names) == 1
            and _spans_constant(mean)
        ):
            return encoder.name
    return None


def _spans_constant(predictor: Predictor) -> bool:
    """Only then can the coefficients absorb the gap between the mean rate and the median."""
    ones = np.ones(len(predictor.offset))
    return np.allclose(np.linalg.lstsq(predictor.columns.T, ones)[0] @ predictor.columns, ones)
