"""Sizes that recur, so that one compiled program serves many data sets."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np

from jaxmix.effects.solvers.choice import Nesting
from jaxmix.effects.solvers.nested import Nested
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression

# Every small design has one of two lengths, and most have one width.
TINY_ROWS, SMALL_ROWS, SMALL_COLUMNS = 1024, 4096, 32
# Beyond those, one program serves a range of sizes, for a few percent of idle work on 1e5 rows.
LARGE_ROWS, COLUMN_MULTIPLE, LEVEL_MULTIPLE = 2**14, 8, 1024
CROSSED_MULTIPLE = 32  # a crossed level costs its cube, so those are padded less
COUPLED_MULTIPLE = 128  # and a level that they cross costs their square
REFIT_ROWS, REFIT_LEVELS = 512, 128  # see `for_refits`


class Padding(NamedTuple):
    """What each size is rounded up to a multiple of."""

    rows: int = 1
    columns: int = 1
    levels: int = 1
    crossed_levels: int = 1
    least_columns: int = 0

    @classmethod
    def for_fit(cls, design: Design) -> Self:
        rows = len(design.count)
        multiple = SMALL_ROWS if rows <= SMALL_ROWS or design.terms else LARGE_ROWS
        multiple = TINY_ROWS if rows <= TINY_ROWS else multiple
        return cls(
            multiple, COLUMN_MULTIPLE, LEVEL_MULTIPLE, CROSSED_MULTIPLE, padded_width(0, rows)
        )

    @classmethod
    def for_refits(cls, design: Design) -> Self:
        """Each refit pays for the padding, so there is less, and none on a design that is not small."""
        if len(design.count) > SMALL_ROWS:
            return cls()
        return cls(REFIT_ROWS, COLUMN_MULTIPLE, REFIT_LEVELS, CROSSED_MULTIPLE)


def round_up(n: int, multiple: int) -> int:
    return multiple * math.ceil(n / multiple)


def padded_width(columns: int, rows: int) -> int:
    return max(round_up(columns, COLUMN_MULTIPLE), SMALL_COLUMNS if rows <= SMALL_ROWS else 1)


def grown(x: np.ndarray, *sizes: int, fill: float = 0) -> np.ndarray:
    """`x`, with its leading axes filled up to these sizes."""
    extra = [(0, size - own) for size, own in zip(sizes, x.shape, strict=False)]
    if not any(more for _, more in extra):
        return x
    return np.pad(x, extra + [(0, 0)] * (x.ndim - len(extra)), constant_values=fill)


def with_idle_levels(design: Design, padding: Padding) -> Design:
    """The same design, with levels that no row has after each grouping's own."""
    if design.solver is None:
        return design
    nesting = Nesting.from_solver(design.solver)
    of_chain = padding.levels
    if not isinstance(design.solver, Nested):
        of_chain = min(of_chain, COUPLED_MULTIPLE)
    multiples = (
        of_chain if i in nesting.chain else padding.crossed_levels for i in range(len(design.terms))
    )
    pairs = zip(design.terms, multiples, strict=True)
    terms = [dataclasses.replace(term, levels=round_up(term.levels, n)) for term, n in pairs]
    return design.with_terms(terms, nesting)


def with_padding(model: CountRegression, design: Design) -> tuple[CountRegression, Design]:
    """The same model of the same rows, with idle rows, columns and levels after them.

    A large design is left alone, since a copy of it would cost much memory.
    """
    if len(design.count) > SMALL_ROWS:
        return model, design
    own_rows, rows = len(design.count), Padding.for_fit(design).rows
    design = design.map_rows(lambda x: grown(x, *x.shape[:-1], rows))
    design.count[own_rows:] = 1  # the one count that every law allows
    predictors = {
        part: own._replace(columns=grown(own.columns, padded_width(len(own.columns), rows)))
        for part, own in design.predictors.items()
        if not own.is_shared
    }
    design = design._replace(predictors=design.predictors | predictors)
    coef = {part: grown(x, len(design.predictors[part].columns)) for part, x in model.coef.items()}
    # More levels would change the layout of the matrix that crossed terms share.
    padding = Padding(levels=LEVEL_MULTIPLE if isinstance(design.solver, Nested) else 1)
    return dataclasses.replace(model, coef=coef), with_idle_levels(design, padding)


def own_levels(by_level: tuple, design: Design) -> tuple[np.ndarray, ...]:
    """An array for each term, on the host and without the levels that padding added."""
    pairs = zip(by_level, design.terms, strict=True)
    return tuple(np.asarray(x)[: term.levels] for x, term in pairs)
