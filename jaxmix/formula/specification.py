"""A whole model's formulas, read against the data."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from jaxtyping import Bool, Int

from jaxmix.formula import rows
from jaxmix.formula.ambiguity import check_predictor
from jaxmix.formula.encoding import Encoder, learn
from jaxmix.formula.frames import (
    column_names,
    holds_labels,
    like_fitted,
    read_columns,
    snapshot,
    with_plain_dtypes,
)
from jaxmix.formula.grouping import GroupEncoder, Named, arrange, learn_groups
from jaxmix.formula.names import check_names, check_sums, needed_columns, unmarked_columns
from jaxmix.formula.terms import CONSTANT, Terms, parse_model, parse_side
from jaxmix.messages import DataWarning, warn
from jaxmix.model.design import Design, Predictor, Predictors
from jaxmix.model.families import FAMILIES, Family

GROUP_MEANINGS = "fitted", "zero", "new"


class NewRows(NamedTuple):
    """Rows to predict for."""

    predictors: Predictors
    groups: list[
        tuple[np.ndarray, np.ndarray]
    ]  # each grouping's codes, below 0 if new, and columns
    complete: Bool[np.ndarray, " given"]  # which of the given rows these are

    @classmethod
    def of(cls, design: Design, meaning: str) -> Self:
        groups = [(-1 - g.codes if meaning == "new" else g.codes, g.columns) for g in design.groups]
        return cls(
            design.predictors, [] if meaning == "zero" else groups, np.ones(len(design.count), bool)
        )


class Source(NamedTuple):
    """Where the fitted rows came from."""

    data: Any  # the user's table, for columns that a check or a cluster may ask for later
    positions: Int[np.ndarray, " rows"]
    labels: pd.DataFrame  # the fitted rows' factors, under the index that names those rows


class Specification(NamedTuple):
    """All that turns a data frame into a model's predictors."""

    formulas: dict[str, str]  # as given, for each part that has one
    response: Factor
    freq_weights: str | None
    family: Family
    encoders: dict[str, Encoder]
    groups: tuple[GroupEncoder, ...]
    held_labels: dict[str, bool]  # for each column that an encoder needs
    left_out: int  # rows with a missing value
    row_effect: str | None  # the grouping with one row a level that made a Poisson fit a PLN one

    def names(self, part: str) -> list[str]:
        return self.encoders[part].names

    def encode(self, data: Any, meaning: str, *, with_labels: bool = False) -> NewRows:
        """Only the columns that this meaning of the groups needs are read."""
        groups = () if meaning == "zero" else self.groups
        encoders = [*self.encoders.values(), *(one for group in groups for one in group.effects)]
        columns = needed_columns(
            (f for one in encoders for f in one.factors), list(self.held_labels)
        )
        by = [name for group in groups if meaning == "fitted" or with_labels for name in group.by]
        given = read_columns(data, columns + by)
        complete = given.notna().all(axis=1).to_numpy()
        given = given if complete.all() else given[complete]
        frame = like_fitted(with_plain_dtypes(given[columns]), self.held_labels)
        predictors = {part: encoder.encode(frame) for part, encoder in self.encoders.items()}
        unseen = np.full(len(frame), -1)
        return NewRows(
            predictors,
            [
                (g.codes(given, all_new=meaning == "new") if by else unseen, g.columns(frame))
                for g in groups
            ],
            complete,
        )


def specify(
    formulas: dict[str, str],
    data: Any,
    family: Family,
    freq_weights: str | None,
    *,
    has_response: bool = True,
) -> tuple[Specification, Design, Source]:
    """With no response, the counts come from elsewhere, and those of the design are 0."""
    if not isinstance(freq_weights, str | None):
        raise TypeError("`freq_weights` must be the name of a column.")
    response, sides = _parse(formulas, data, freq_weights, has_response)
    available, terms = column_names(data), sides["mean"]
    others = needed_columns([response], available) + ([freq_weights] if freq_weights else [])
    factors = [factor for side in sides.values() for factor in side.factors]
    columns, by = needed_columns(factors, available), [x for term in terms.groups for x in term.by]
    check_sums([response, *factors])
    given = read_columns(data, others + columns + by)
    for name in dict.fromkeys(others + unmarked_columns(factors, available)):
        check_predictor(given[name])
    complete = rows.complete_rows(given)
    kept, weight = rows.weighted_rows(complete, freq_weights)
    frame = with_plain_dtypes(kept[list(dict.fromkeys(others + columns))])

    count = np.zeros(len(frame))
    if has_response:
        count = rows.whole_numbers(response, frame, "The response")
        rows.check_counts(response, count, family, frame)
    encoders, predictors = {}, {}
    for part, side in sides.items():
        encoders[part], predictors[part] = learn(side, frame, weight, is_mean=part == "mean")
    groups = learn_groups(terms.groups, kept, frame, weight)
    row_effect = _find_row_effect(groups, family, predictors["mean"], weight)
    if row_effect:
        family, groups = FAMILIES["pln"], [pair for pair in groups if pair[0].name != row_effect]
    if family.has_dispersion and "dispersion" not in sides:
        encoders["dispersion"], predictors["dispersion"] = learn(
            CONSTANT, frame, weight, is_mean=False
        )

    group_encoders, groupings = zip(*arrange(groups), strict=True) if groups else ((), ())
    design = Design(
        count,
        rows.without_unexposed(weight, count, predictors["mean"], frame),
        predictors,
        groupings,
    )
    held_labels = {name: holds_labels(frame[name]) for name in columns}
    left_out = len(given) - len(complete)
    specification = Specification(
        formulas,
        response,
        freq_weights,
        family,
        encoders,
        group_encoders,
        held_labels,
        left_out,
        row_effect,
    )
    positions = np.flatnonzero(given.notna().all(axis=1)) if left_out else np.arange(len(given))
    if freq_weights:
        positions = positions[complete[freq_weights].to_numpy(float) > 0]
    return (
        specification,
        design,
        Source(snapshot(data), positions, frame[encoders["mean"].label_columns(columns)]),
    )


def _parse(
    formulas: dict[str, str], data: Any, freq_weights: str | None, has_response: bool
) -> tuple[Factor, dict[str, Terms]]:
    """The response and each part's terms, where `.` stands for neither the response nor the weights."""
    names = column_names(data)
    for formula in formulas.values():
        check_names(str(formula), data if isinstance(data, pd.DataFrame | Mapping) else names)
    names = _without(names, [freq_weights])
    response, terms = parse_model(formulas["mean"], names, has_response)
    names = _without(names, needed_columns([response], names))
    sides = {part: parse_side(text, names) for part, text in formulas.items() if part != "mean"}
    return response, {"mean": terms} | sides


def _find_row_effect(
    groups: list[Named], family: Family, mean: Predictor, weight: np.ndarray
) -> str | None:
    """The grouping, if any, whose one intercept for each row turns this Poisson into the PLN."""
    for encoder, _ in groups:
        if len(encoder.levels) < weight.sum() or "Intercept" not in encoder.effect_names:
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


def _without(names: list[str], unwanted: Iterable[str | None]) -> list[str]:
    return [name for name in names if name not in unwanted]
