"""Counts with their design, from rows other than the fitted ones."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxmix.formula import rows
from jaxmix.formula.grouping import with_groups
from jaxmix.formula.language.evaluation import evaluate
from jaxmix.formula.specification import NewRows, Specification
from jaxmix.formula.tables.frames import each_column, read_table
from jaxmix.formula.tables.labels import TEXT, Labels, kind_of
from jaxmix.formula.tables.table import Table
from jaxmix.model.design import Design


def read_counts(specification: Specification, data: Any) -> np.ndarray:
    """The response of each row, or NaN where it is missing."""
    assert specification.response is not None
    given = specification.read(data, specification.response.columns())
    present, counts = given.is_complete, np.full(len(given), np.nan)
    if present.any():
        counts[present] = _counts(specification, given.take(present))
    return counts


def read_rows(specification: Specification, data: Any) -> tuple[Design, NewRows, np.ndarray]:
    """A design without its groups, the rows with the fit's codes for them, and their positions.

    Rows with a missing value are left out with a warning, as in a fit.
    """
    assert specification.response is not None
    names = specification.response.columns() + specification.weighting.columns
    given = specification.read(data, names + _predictors(specification))
    table, positions, *_ = usable = rows.usable_rows(given, specification.weighting)
    count, new = _counts(specification, table), specification.encode_table(table, "fitted")
    rows.check_truncation(specification.response.name, count, specification.family, table)
    return usable.design(count, new.predictors), new, positions


def with_own_groups(specification: Specification, design: Design, new: NewRows) -> Design:
    """Its groupings have these rows' own levels."""
    groups = []
    for encoder, term in zip(specification.groups, new.terms, strict=True):
        levels, codes = np.unique(term.codes, return_inverse=True)
        groups.append((encoder, dataclasses.replace(term, levels=len(levels), codes=codes)))
    return with_groups(design, groups)


def label_codes(
    data: Any, names: list[str], positions: np.ndarray
) -> dict[str, Int[np.ndarray, " rows"]]:
    """Each column's levels in these rows, numbered from 0. A missing label is -1."""
    table = read_table(data, names)
    return {name: table.labels(name)[positions].without_unused().codes for name in table.columns}


def other_labels(specification: Specification, data: Any) -> list[str]:
    """The columns of labels that the model does not use."""
    return [
        name
        for name, table in each_column(data, without=_predictors(specification))
        if isinstance(labels := table.columns[name], Labels)
        and (labels.is_declared or kind_of(labels) == TEXT)
    ]


def _predictors(specification: Specification) -> list[str]:
    return [*specification.types, *(name for group in specification.groups for name in group.by)]


def _counts(specification: Specification, table: Table) -> np.ndarray:
    assert specification.response is not None
    values = evaluate(specification.response, table.with_types(specification.types))
    return rows.whole_numbers(specification.response, values, table, "The response")
