"""Counts with their design, from rows other than the fitted ones."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxmix.formula import rows
from jaxmix.formula.frames import column_names, read_columns, with_plain_dtypes
from jaxmix.formula.grouping import arrange
from jaxmix.formula.names import needed_columns
from jaxmix.formula.specification import Specification
from jaxmix.model.design import Design
from jaxmix.model.groups import Grouping


class Observed(NamedTuple):
    design: Design  # whose groups are these rows' own levels
    order: list[int]  # the place of each of its groupings among the fit's
    positions: Int[np.ndarray, " rows"]  # of its rows in the data


def read_counts(specification: Specification, data: Any) -> np.ndarray:
    """The response of each row, or NaN where it is missing."""
    given = read_columns(data, needed_columns([specification.response], column_names(data)))
    present, counts = given.notna().all(axis=1).to_numpy(), np.full(len(given), np.nan)
    counts[present] = rows.whole_numbers(
        specification.response, with_plain_dtypes(given[present]), "The response"
    )
    return counts


def observe(specification: Specification, data: Any) -> Observed:
    """Rows with a missing value are left out with a warning, as in a fit."""
    weights = [specification.freq_weights] if specification.freq_weights else []
    names = needed_columns([specification.response], column_names(data)) + weights
    names += [
        *specification.held_labels,
        *(name for group in specification.groups for name in group.by),
    ]
    given = read_columns(data, names).reset_index(drop=True)
    frame, weight = rows.weighted_rows(rows.complete_rows(given), specification.freq_weights)
    count, new = read_counts(specification, frame), specification.encode(frame, "fitted")
    rows.check_truncation(specification.response, count, specification.family, frame)
    groups = []
    for encoder, (codes, columns) in zip(specification.groups, new.groups, strict=True):
        levels, codes = np.unique(codes, return_inverse=True)
        grouping = Grouping(codes, columns, np.zeros(len(levels), int), (), False)
        groups.append((encoder._replace(levels=pd.Index(levels)), grouping))
    arranged = arrange(groups) if groups else []
    fitted = [group.name for group in specification.groups]
    weight = rows.without_unexposed(weight, count, new.predictors["mean"], frame)
    design = Design(count, weight, new.predictors, tuple(grouping for _, grouping in arranged))
    return Observed(
        design, [fitted.index(encoder.name) for encoder, _ in arranged], frame.index.to_numpy()
    )


def label_codes(
    data: Any, names: list[str], positions: np.ndarray
) -> dict[str, Int[np.ndarray, " rows"]]:
    """Each column's levels in these rows, numbered from 0. A missing label is -1."""
    frame = read_columns(data, names).iloc[positions]
    return {name: column.factorize()[0] for name, column in frame.items()}


def other_labels(specification: Specification, data: Any) -> list[str]:
    """The columns of labels that the model does not use."""
    used = {
        *specification.held_labels,
        *(name for group in specification.groups for name in group.by),
    }
    available = column_names(data)
    names = [name for name in available if name not in used and available.count(name) == 1]
    columns = (read_columns(data, [name])[name] for name in names if np.ndim(data[name]) == 1)
    return [
        column.name
        for column in columns
        if pd.api.types.infer_dtype(column) in ("string", "categorical")
    ]
