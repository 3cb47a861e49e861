"""All calls to formulaic that make columns, with its errors and its state in our terms."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor

from jaxmix.formula.frames import holds_labels
from jaxmix.formula.names import column_roles, needed_columns
from jaxmix.formula.terms import alone
from jaxmix.formula.vocabulary import FUNCTIONS, python_name
from jaxmix.messages import quoted
from jaxmix.threads import by_rows


def blank_spec(formula: SimpleFormula) -> ModelSpec:
    return ModelSpec(formula=formula, na_action="ignore", output="pandas")


def restored_spec(formula: SimpleFormula, state: dict, levels: dict[str, list]) -> ModelSpec:
    """A spec that has learnt these states of its transforms, and these levels."""
    kind = Factor.Kind.CATEGORICAL
    encodings = {name: (kind, {"categories": own}) for name, own in levels.items()}
    return blank_spec(formula).update(transform_state=state, encoder_state=encodings)


def fitted_levels(spec: ModelSpec) -> dict[str, list]:
    """Those of each factor that has any."""
    states = spec.encoder_state.items()
    return {name: state["categories"] for name, (_, state) in states if "categories" in state}


def materialize(
    spec: ModelSpec, frame: pd.DataFrame, functions: dict[str, Any] = FUNCTIONS
) -> tuple[ModelSpec, np.ndarray]:
    table = _for_formulaic(spec, frame)
    try:
        # Our own checks name the row where a transform fails, which NumPy's warnings do not.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            matrix = spec.get_model_matrix(table, context=functions)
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


def evaluate_number(factor: Factor, frame: pd.DataFrame) -> np.ndarray:
    """One factor that must be a number in each row."""
    if factor.eval_method is Factor.EvalMethod.LOOKUP and not holds_labels(frame[factor.expr]):
        return frame[factor.expr].to_numpy(float, copy=True)
    return one_number(*materialize(blank_spec(alone(factor)), frame))


def count_levels(factor: Factor, frame: pd.DataFrame) -> int:
    """Without making a column for each. A factor that is a number has one."""
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return frame[factor.expr].nunique() if holds_labels(frame[factor.expr]) else 1
    counts = [1]

    def count(data: object, *_: object, **__: object) -> pd.Series:
        counts.append(pd.Series(data).nunique())
        return pd.Series(0.0, range(len(frame)))

    if factor.expr.startswith("C("):
        materialize(blank_spec(alone(factor)), frame, FUNCTIONS | {"C": count})
    return counts[-1]


def one_number(spec: ModelSpec, columns: np.ndarray) -> np.ndarray:
    if len(columns) != 1 or spec.factor_contrasts:
        raise ValueError(f"`{spec.formula}` must be one column of numbers, not of labels or text.")
    return columns[0]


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


def _unseen_levels(spec: ModelSpec, table: pd.DataFrame, warning: Warning) -> str:
    levels = fitted_levels(spec)
    for factor in (f for term in spec.formula for f in term.factors if f.expr in levels):
        seen = levels[factor.expr]
        for name in needed_columns([factor], list(table)):
            if unseen := [level for level in table[name].unique() if level not in seen]:
                return (
                    f"`{factor}` has the level {quoted(unseen)}, which the fit has no coefficient "
                    f"for. Its levels were {quoted(seen)}."
                )
    return f"`{spec.formula}` meets a level that is not among its `levels=`. {warning}"
