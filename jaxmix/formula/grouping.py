"""Group terms to integer codes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxmix.effects.covariances.base import Covariance
from jaxmix.effects.covariances.unstructured import identity
from jaxmix.effects.solvers.choice import Nesting
from jaxmix.effects.terms.grouping import Grouping
from jaxmix.estimate.identify import determines_covariance
from jaxmix.formula.encoding import Encoder, learn
from jaxmix.formula.language.terms import GroupTerm
from jaxmix.formula.limits import MAX_EFFECTS
from jaxmix.formula.tables.ambiguity import check_labels, undeclared_text
from jaxmix.formula.tables.labels import DATES, MIXED, TEXT, kind_of, plain_numbers
from jaxmix.formula.tables.table import Table
from jaxmix.messages import quoted
from jaxmix.model.design import Design

# Crossed effects make a dense matrix, and another against the effects of the largest grouping.
MAX_CROSSED_EFFECTS, MAX_COUPLING = 5000, 10**8


class GroupEncoder(NamedTuple):
    """What the terms of one grouping factor learnt from the fitted rows."""

    part: str
    by: tuple[str, ...]  # the columns whose values together name a level
    levels: pd.Index
    effects: tuple[Encoder, ...]
    blocks: tuple[int, ...]  # the sizes of the runs of correlated effects

    @property
    def factor_name(self) -> str:
        return ":".join(self.by)

    @property
    def name(self) -> str:
        return self.factor_name if self.part == "mean" else f"{self.part}:{self.factor_name}"

    @property
    def covariance(self) -> Covariance:
        return identity(self.blocks)

    @property
    def effect_names(self) -> list[str]:
        return [name for encoder in self.effects for name in encoder.names]

    def encode(self, labels: Table, table: Table, *, all_new: bool) -> Grouping:
        """`labels` is the table as it was given."""
        columns = np.vstack([encoder.encode(table).columns for encoder in self.effects])
        return self.term(columns, self._codes(labels, all_new))

    def term(self, columns: np.ndarray, codes: np.ndarray) -> Grouping:
        return Grouping(self.part, columns, self.covariance, len(self.levels), codes)

    def _codes(self, table: Table, all_new: bool) -> Int[np.ndarray, " rows"]:
        """Each row's level, or a negative number for each level that the fit has not seen."""
        if not len(table) or not table.columns.keys() >= set(self.by):
            return np.full(len(table), -1)
        codes, levels = _factorize(table, self.by)
        if all_new:
            return -1 - codes
        seen = self.levels.get_indexer(levels)
        for i, name in enumerate(self.by if (seen < 0).any() else ()):
            known, new = self.levels.unique(i), levels.unique(i)
            # Labels of two kinds never match, so every group would silently count as new.
            if MIXED not in (kinds := (kind_of(known), kind_of(new))) and kinds[0] != kinds[1]:
                raise ValueError(
                    f"The groups in `{name}` were named by {kinds[0]} in the fit, but by "
                    f"{kinds[1]} here."
                )
            if undeclared_text(table, name):
                check_labels(name, new.difference(known, sort=False).tolist(), known.tolist())
        return np.where(seen >= 0, seen, -np.cumsum(seen < 0))[codes]


type Named = tuple[GroupEncoder, Grouping]


def learn_groups(
    terms: Mapping[str, Sequence[GroupTerm]], table: Table, weight: np.ndarray
) -> list[Named]:
    """One grouping for all of a part's terms that share their factor: the mean's first, by size."""
    by_factor: dict[tuple[str, frozenset[str]], list[GroupTerm]] = {}
    for part, own in terms.items():
        for term in own:
            by_factor.setdefault((part, frozenset(term.by)), []).append(term)
    groups = [_learn(part, own, table, weight) for (part, _), own in by_factor.items()]
    groups.sort(key=lambda pair: (pair[0].part != "mean", -math.prod(pair[1].shape)))
    for pair in itertools.combinations(groups, 2):
        _check_distinct(*pair)
    return groups


def with_groups(design: Design, groups: Sequence[Named]) -> Design:
    nesting = Nesting.of([grouping for _, grouping in groups])
    crossed = [pair for i, pair in enumerate(groups) if i not in nesting.chain]
    if crossed:
        _check_size([groups[i] for i in nesting.chain], crossed)
    return design.with_terms([grouping for _, grouping in groups], nesting)


def _learn(part: str, terms: list[GroupTerm], table: Table, weight: np.ndarray) -> Named:
    learnt = [learn(term.effects, table, weight, is_mean=True, most=MAX_EFFECTS) for term in terms]
    codes, levels = _factorize(table, terms[0].by)
    for name in terms[0].by:
        if undeclared_text(table, name):
            check_labels(name, levels.unique(name).tolist())
    blocks = []
    for term, (effects, _) in zip(terms, learnt, strict=True):
        blocks += [len(effects.names)] if term.is_correlated else [1] * len(effects.names)
    encoder = GroupEncoder(part, terms[0].by, levels, tuple(x for x, _ in learnt), tuple(blocks))
    if len(levels) < 2:
        raise ValueError(
            f"`{encoder.name}` has only one level, so there is no variance between groups to fit."
        )
    grouping = encoder.term(np.vstack([x.columns for _, x in learnt]), codes.astype(np.int32))
    if not determines_covariance(grouping, weight):
        raise ValueError(
            f"The data cannot tell apart the effects {quoted(encoder.effect_names)} "
            f"of `{encoder.name}`. "
            "One repeats the others (for a term with no intercept, write `0 +`), or is a slope on "
            "something that never varies within a level."
        )
    return encoder, grouping


def _factorize(table: Table, by: tuple[str, ...]) -> tuple[np.ndarray, pd.Index]:
    """Each row's level, and the levels in sorted order."""
    given = [table.labels(name) for name in by]
    codes = [labels.codes for labels in given]
    levels = [_plain_index(labels.levels, name) for labels, name in zip(given, by, strict=True)]
    if len(by) == 1:
        return codes[0], levels[0]
    combined = np.zeros(len(table), np.int64)
    for column, labels in zip(codes, levels, strict=True):
        _, first, combined = np.unique(
            combined * len(labels) + column, return_index=True, return_inverse=True
        )
    return combined, pd.MultiIndex(levels, [column[first] for column in codes], names=by)


def _plain_index(labels: pd.Index, name: str) -> pd.Index:
    """In a dtype that does not depend on the kind of table that they came in."""
    if kind_of(labels) != TEXT:
        labels = pd.Index(np.asarray(labels), tupleize_cols=False).infer_objects()
    if labels.dtype.kind == "f":
        return pd.Index(plain_numbers(labels.to_numpy()), name=name)
    return (pd.to_datetime(labels) if kind_of(labels) == DATES else labels).rename(name)


def _check_distinct(first: Named, second: Named) -> None:
    (one, grouping), (other, its_grouping) = first, second
    if one.name == other.name:
        raise ValueError(f"Two groupings would be named `{one.name}`. Rename a column.")
    if (
        (one.part, grouping.levels) == (other.part, its_grouping.levels)
        and set(one.effect_names) & set(other.effect_names)
        and grouping.parents_in(its_grouping) is not None
    ):
        raise ValueError(
            f"`{one.name}` and `{other.name}` divide the rows in the same way, so their "
            "variances cannot be told apart. Keep one."
        )


def _check_size(chain: list[Named], crossed: list[Named]) -> None:
    size = sum(int(np.prod(grouping.shape)) for _, grouping in crossed)
    largest = sum(chain[0][1].shape[0] * grouping.shape[1] for _, grouping in chain)
    if size > MAX_CROSSED_EFFECTS or size * largest > MAX_COUPLING:
        raise ValueError(
            f"Too many crossed effects: {size:,} of {quoted(one.name for one, _ in crossed)} against "
            f"{largest:,} of `{chain[0][0].name}`. The first can be at most {MAX_CROSSED_EFFECTS:,}, "
            f"and their product {MAX_COUPLING:,}. Pool rare levels, or drop a term."
        )
