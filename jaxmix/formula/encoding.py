"""Terms to columns of numbers, in the same way for new rows as for the fitted ones."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor

from jaxmix.exceptions import quoted
from jaxmix.formula.ambiguity import row_name
from jaxmix.formula.frames import holds_labels
from jaxmix.formula.limits import MAX_COLUMNS, check_size
from jaxmix.formula.terms import Terms, alone, check_stand_ins, column_roles, needed_columns
from jaxmix.formula.vocabulary import FUNCTIONS, python_name, unknown_part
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
    offsets = tuple(_blank_spec(alone(factor)) for factor in terms.offsets)
    blank = Encoder(_blank_spec(terms.fixed), offsets, is_mean, [])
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


def evaluate_number(factor: Factor, frame: pd.DataFrame) -> np.ndarray:
    """One factor that must be a number in each row."""
    if factor.eval_method is Factor.EvalMethod.LOOKUP and not holds_labels(frame[factor.expr]):
        return frame[factor.expr].to_numpy(float)
    return _one_number(*_materialize(_blank_spec(alone(factor)), frame))


def fitted_levels(spec: ModelSpec) -> dict[str, list]:
    """Those of each factor that has any."""
    states = spec.encoder_state.items()
    return {name: state["categories"] for name, (_, state) in states if "categories" in state}


def restored_spec(formula: SimpleFormula, state: dict, levels: dict[str, list]) -> ModelSpec:
    """A spec that has learnt these states of its transforms, and these levels."""
    kind = Factor.Kind.CATEGORICAL
    encodings = {name: (kind, {"categories": own}) for name, own in levels.items()}
    return _blank_spec(formula).update(transform_state=state, encoder_state=encodings)


def _blank_spec(formula: SimpleFormula) -> ModelSpec:
    return ModelSpec(formula=formula, na_action="ignore", output="pandas")


def _encode(encoder: Encoder, frame: pd.DataFrame) -> tuple[Encoder, Predictor]:
    if encoder.fixed.formula == ["1"] and not encoder.offsets:  # formulaic would take milliseconds
        rows = 1 if encoder.is_shared else len(frame)
        return encoder._replace(names=["Intercept"]), Predictor(np.ones((1, rows)), np.zeros(rows))
    spec, columns = _materialize(encoder.fixed, frame)
    sizes = np.max(
        [np.zeros(len(columns)), *by_rows(lambda at: abs(columns[:, at]).max(axis=1), len(frame))],
        axis=0,
    )
    for name, column, size in zip(spec.column_names, columns, sizes, strict=True):
        if not np.isfinite(size):
            _require(np.isfinite(column), f"`{name}`", column, frame)
        if not encoder.names and size and not 1 / MAX_SIZE < size < MAX_SIZE:
            raise ValueError(
                f"`{name}` is of the order of {size:.0e}, too extreme to fit. Rescale it."
            )
    offset_specs, total = [], np.zeros(len(frame))
    for offset in encoder.offsets:
        offset_spec, values = _materialize(offset, frame)
        value = _one_number(offset_spec, values)
        # In the mean, an offset of -inf is an exposure of 0, which has a meaning.
        valid = value < np.inf if encoder.is_mean else np.isfinite(value)
        _require(valid, f"The offset `{offset_spec.formula}`", value, frame)
        offset_specs.append(offset_spec)
        total += value
    learnt = Encoder(spec, tuple(offset_specs), encoder.is_mean, list(spec.column_names))
    return learnt, Predictor(columns, total)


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
    """Just the columns that it needs."""
    factors = [factor for term in spec.formula for factor in term.factors]
    roles, columns = column_roles(factors), {}
    for name in needed_columns(factors, list(frame)):
        column = _in_role(frame[name].array, roles[python_name(name)])
        columns[name] = columns[python_name(name)] = column
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)


def _in_role(column: Any, roles: set[str]) -> Any:
    """Numbers as floats, since integers would wrap and booleans would not add."""
    if column.dtype.kind not in "biuf" or roles == {"labels"}:
        return column
    numbers = np.asarray(column, float)
    if "logic" in roles and np.isin(numbers, (0, 1)).all():
        return numbers > 0
    would_merge = "labels" in roles and abs(numbers).max(initial=0) > 2**53
    return column if would_merge else numbers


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
    for factor in (factor for term in spec.formula for factor in term.factors):
        seen = fitted_levels(spec).get(factor.expr)
        for name in needed_columns([factor], list(table)) if seen else ():
            if unseen := [level for level in table[name].unique() if level not in (seen or ())]:
                return (
                    f"`{factor}` has the level {quoted(unseen)}, which the fit has no coefficient "
                    f"for. Its levels were {quoted(seen or ())}."
                )
    return f"`{spec.formula}` meets a level that is not among its `levels=`. {warning}"
