"""Terms to columns of numbers, in the same way for new rows as for the fitted ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.parser.types import Factor

from jaxmix.formula.ambiguity import row_name
from jaxmix.formula.limits import MAX_COLUMNS, check_size
from jaxmix.formula.matrices import blank_spec, fitted_levels, materialize, one_number
from jaxmix.formula.names import check_stand_ins, needed_columns
from jaxmix.formula.terms import Terms, alone
from jaxmix.formula.vocabulary import unknown_part
from jaxmix.messages import quoted
from jaxmix.model.design import MAX_OBSERVATIONS, Predictor
from jaxmix.threads import by_rows

MAX_SIZE = 1e100  # of a column: its coefficient's variance must not overflow


class Encoder(NamedTuple):
    """What one side of a formula learnt from the fitted rows: levels, centres, knots."""

    fixed: ModelSpec
    offsets: tuple[ModelSpec, ...]
    is_mean: bool
    names: list[str]  # of its columns
    across_rows: str | None = None  # an expression whose value in one row depends on the others

    @property
    def is_shared(self) -> bool:
        """Whether one value serves all the rows."""
        return not self.is_mean and not self.offsets and self.fixed.formula == ["1"]

    @property
    def factors(self) -> list[Factor]:
        specs = self.fixed, *self.offsets
        return [factor for spec in specs for term in spec.formula for factor in term.factors]

    @property
    def places(self) -> dict[str, list[int]]:
        """The columns that each term and each coefficient's name stands for."""
        terms = {} if self.names == ["Intercept"] else self.fixed.term_indices
        by_term = {str(term): list(at) for term, at in terms.items()}
        return by_term | {name: [i] for i, name in enumerate(self.names)}

    def label_columns(self, available: list[str]) -> list[str]:
        return needed_columns(
            (f for f in self.factors if f.expr in fitted_levels(self.fixed)), available
        )

    def encode(self, frame: pd.DataFrame) -> Predictor:
        if self.across_rows:
            raise ValueError(
                f"`{self.across_rows}` depends on the other rows, so on new data it would mean "
                "something else. Compute that column before the fit, or use `center` or `scale`."
            )
        again, predictor = _encode(self, frame)
        if again.names != self.names:
            raise ValueError(
                f"These data give the columns {quoted(again.names)}, not those fitted."
            )
        return predictor


def learn(
    terms: Terms, frame: pd.DataFrame, weight: np.ndarray, *, is_mean: bool, most: int = MAX_COLUMNS
) -> tuple[Encoder, Predictor]:
    check_size(terms.fixed, frame, most)
    encoder, predictor = _learn(terms, frame, weight, is_mean)
    return encoder._replace(across_rows=_find_across_rows(encoder, predictor, frame)), predictor


def _learn(
    terms: Terms, frame: pd.DataFrame, weight: np.ndarray, is_mean: bool
) -> tuple[Encoder, Predictor]:
    offsets = tuple(blank_spec(alone(factor)) for factor in terms.offsets)
    blank = Encoder(blank_spec(terms.fixed), offsets, is_mean, [])
    encoder, predictor = _encode(blank, frame)
    has_state = any(
        any(spec.transform_state.values()) for spec in (encoder.fixed, *encoder.offsets)
    )
    if has_state:
        check_stand_ins(encoder.factors, list(frame))
    if not has_state or (weight == 1).all():
        return encoder, predictor
    # A centre, a scale or a knot must be that of the repeated rows.
    if weight.sum() > MAX_OBSERVATIONS:
        raise ValueError(
            f"The weights stand for {weight.sum():,.0f} rows, too many to find the centres or knots "
            "of the formula's transforms. Compute those columns before the fit."
        )
    repeated = frame.iloc[np.repeat(np.arange(len(frame)), weight.astype(int))]
    encoder, _ = _learn(terms, repeated, np.ones(1), is_mean)
    return encoder, encoder.encode(frame)


def _find_across_rows(encoder: Encoder, predictor: Predictor, frame: pd.DataFrame) -> str | None:
    """Such as `x - x.mean()`: the first unknown expression, if a few rows alone get other values."""
    expressions = (f.expr for f in encoder.factors if f.eval_method is Factor.EvalMethod.PYTHON)
    suspect = next((x for x in expressions if unknown_part(x, list(frame))), None)
    for rows in ([0], [-1], np.arange(len(frame))[::-2][:1000]) if suspect else ():
        try:
            found = encoder.encode(frame.iloc[rows])
        except ValueError:
            return suspect
        pairs = zip(found, predictor, strict=True)
        if not all(np.allclose(a, b[..., rows], rtol=1e-9, atol=1e-12) for a, b in pairs):
            return suspect
    return None


def _encode(encoder: Encoder, frame: pd.DataFrame) -> tuple[Encoder, Predictor]:
    if encoder.fixed.formula == ["1"] and not encoder.offsets:  # formulaic would take milliseconds
        rows = 1 if encoder.is_shared else len(frame)
        return encoder._replace(names=["Intercept"]), Predictor(np.ones((1, rows)), np.zeros(rows))
    spec, columns = materialize(encoder.fixed, frame)
    _check_values(list(spec.column_names), columns, frame, is_fitting=not encoder.names)
    offset_specs, total = [], np.zeros(len(frame))
    for offset in encoder.offsets:
        offset_spec, values = materialize(offset, frame)
        value = one_number(offset_spec, values)
        # In the mean, an offset of -inf is an exposure of 0, which has a meaning.
        valid = value < np.inf if encoder.is_mean else np.isfinite(value)
        _require(valid, f"The offset `{offset_spec.formula}`", value, frame)
        offset_specs.append(offset_spec)
        total += value
    learnt = Encoder(spec, tuple(offset_specs), encoder.is_mean, list(spec.column_names))
    return learnt, Predictor(columns, total)


def _check_values(
    names: list[str], columns: np.ndarray, frame: pd.DataFrame, is_fitting: bool
) -> None:
    by_run = by_rows(lambda at: abs(columns[:, at]).max(axis=1), len(frame))
    sizes = np.max([np.zeros(len(columns)), *by_run], axis=0)
    for name, column, size in zip(names, columns, sizes, strict=True):
        if not np.isfinite(size):
            _require(np.isfinite(column), f"`{name}`", column, frame)
        if is_fitting and size and not 1 / MAX_SIZE < size < MAX_SIZE:
            raise ValueError(
                f"`{name}` is of the order of {size:.0e}, too extreme to fit. Rescale it."
            )


def _require(valid: np.ndarray, subject: str, values: np.ndarray, frame: pd.DataFrame) -> None:
    if not valid.all():
        first = int(np.argmin(valid))
        raise ValueError(
            f"{subject} is {values[first]} in {row_name(frame, first)}, and must be finite. "
            f"Mend or drop the rows where it is not: there are {np.sum(~valid)}."
        )
