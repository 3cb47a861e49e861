"""Terms to columns of numbers, in the same way for new rows as for the fitted ones."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor

from jaxmix.exceptions import quoted
from jaxmix.formula.frames import row_name
from jaxmix.formula.terms import FUNCTIONS, Terms, alone, needed_columns
from jaxmix.model.design import MAX_OBSERVATIONS, Predictor
from jaxmix.threads import by_rows


class Encoder(NamedTuple):
    """What one side of a formula learnt from the fitted rows: levels, centres, knots."""

    fixed: ModelSpec
    offsets: tuple[ModelSpec, ...]
    is_mean: bool

    @property
    def names(self) -> list[str]:
        return list(self.fixed.column_names)

    @property
    def factors(self) -> list[Factor]:
        specs = self.fixed, *self.offsets
        return [factor for spec in specs for term in spec.formula for factor in term.factors]

    def label_columns(self, available: list[str]) -> list[str]:
        return needed_columns(self.fixed.factor_contrasts, available)

    def encode(self, frame: pd.DataFrame) -> Predictor:
        return _encode(self, frame)[1]


def learn(
    terms: Terms, frame: pd.DataFrame, weight: np.ndarray, *, is_mean: bool
) -> tuple[Encoder, Predictor]:
    offsets = tuple(_blank_spec(alone(factor)) for factor in terms.offsets)
    blank = Encoder(_blank_spec(terms.fixed), offsets, is_mean)
    encoder, predictor = _encode(blank, frame)
    has_state = any(
        any(spec.transform_state.values()) for spec in (encoder.fixed, *encoder.offsets)
    )
    if not has_state or (weight == 1).all():
        return encoder, predictor
    # A centre, a scale or a knot must be that of the repeated rows.
    if weight.sum() > MAX_OBSERVATIONS:
        raise ValueError(
            f"The weights stand for {weight.sum():,.0f} rows, too many to find the centres or knots "
            "of the formula's transforms. Compute those columns before the fit."
        )
    repeated = frame.iloc[np.repeat(np.arange(len(frame)), weight.astype(int))]
    encoder, _ = learn(terms, repeated, np.ones(1), is_mean=is_mean)
    return encoder, encoder.encode(frame)


def evaluate_number(factor: Factor, frame: pd.DataFrame) -> np.ndarray:
    """One factor that must be a number in each row."""
    return _one_number(*_materialize(_blank_spec(alone(factor)), frame))


def _blank_spec(formula: SimpleFormula) -> ModelSpec:
    return ModelSpec(formula=formula, na_action="ignore", output="pandas")


def _encode(encoder: Encoder, frame: pd.DataFrame) -> tuple[Encoder, Predictor]:
    is_shared = not encoder.is_mean and not encoder.offsets and encoder.fixed.formula == ["1"]
    frame = pd.DataFrame(index=[0]) if is_shared else frame
    spec, columns = _materialize(encoder.fixed, frame)
    if not all(by_rows(lambda at: np.isfinite(columns[:, at]).all(), len(frame))):
        for name, column in zip(spec.column_names, columns, strict=True):
            _require(np.isfinite(column), f"`{name}`", column, frame)
    offset_specs, total = [], np.zeros(len(frame))
    for offset in encoder.offsets:
        offset_spec, values = _materialize(offset, frame)
        value = _one_number(offset_spec, values)
        # In the mean, an offset of -inf is an exposure of 0, which has a meaning.
        valid = value < np.inf if encoder.is_mean else np.isfinite(value)
        _require(valid, f"The offset `{offset_spec.formula}`", value, frame)
        offset_specs.append(offset_spec)
        total += value
    return Encoder(spec, tuple(offset_specs), encoder.is_mean), Predictor(columns, total)


def _materialize(spec: ModelSpec, frame: pd.DataFrame) -> tuple[ModelSpec, np.ndarray]:
    table = _for_formulaic(spec, frame)
    try:
        # Our own checks name the row where a transform fails, which NumPy's warnings do not.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            matrix = spec.get_model_matrix(table, context=FUNCTIONS)
    except DataMismatchWarning as warning:
        raise ValueError(_unseen_levels(spec, table, warning)) from None
    except FormulaicError as error:
        raise ValueError(f"Cannot build `{spec.formula}` from the data: {error}") from None
    given, columns = [np.asarray(x) for _, x in matrix.items()], np.empty(matrix.shape[::-1])
    by_rows(
        lambda at: np.stack([x[at] for x in given], out=columns[:, at], casting="unsafe"),
        len(frame),
    )
    return matrix.model_spec, columns


def _for_formulaic(spec: ModelSpec, frame: pd.DataFrame) -> pd.DataFrame:
    """Just the columns that it needs. Integers would wrap in a product, so only labels stay so."""
    factors = [factor for term in spec.formula for factor in term.factors]
    labels = needed_columns((f for f in factors if f.expr.startswith("C(")), list(frame))
    columns = {name: frame[name].array for name in needed_columns(factors, list(frame))}
    for name, column in columns.items():
        if column.dtype.kind == "i" and name not in labels:
            columns[name] = column.astype(float)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)


def _one_number(spec: ModelSpec, columns: np.ndarray) -> np.ndarray:
    if len(columns) != 1 or spec.factor_contrasts:
        raise ValueError(f"`{spec.formula}` must be one column of numbers, not of labels or text.")
    return columns[0]


def _require(valid: np.ndarray, subject: str, values: np.ndarray, frame: pd.DataFrame) -> None:
    if not valid.all():
        first = int(np.argmin(valid))
        raise ValueError(
            f"{subject} is {values[first]} in {row_name(frame, first)}, and must be finite. "
            f"Mend or drop the rows where it is not: there are {np.sum(~valid)}."
        )


def _unseen_levels(spec: ModelSpec, table: pd.DataFrame, warning: Warning) -> str:
    for factor, contrasts in spec.factor_contrasts.items() if spec.structure else ():
        seen = list(contrasts.levels)
        for name in needed_columns([factor], list(table)):
            if unseen := [level for level in table[name].unique() if level not in seen]:
                return (
                    f"`{factor}` has the level {quoted(unseen)}, which the fit has no coefficient "
                    f"for. Its levels were {quoted(seen)}."
                )
    return f"`{spec.formula}` meets a level that is not among its `levels=`. {warning}"
