"""A whole model's formulas, read against the data."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from jaxtyping import Bool

from jaxmix.exceptions import DataWarning, warn
from jaxmix.formula.encoding import Encoder, evaluate_number, learn
from jaxmix.formula.frames import (
    column_names,
    holds_labels,
    like_fitted,
    read_columns,
    row_name,
    with_plain_dtypes,
)
from jaxmix.formula.terms import needed_columns, parse_model, parse_side
from jaxmix.model.design import Design, Predictor, Predictors
from jaxmix.model.families import Family, Zeros


class Specification(NamedTuple):
    """All that turns a data frame into a model's predictors."""

    formulas: dict[str, str]  # as given, for each part that has one
    family: Family
    encoders: dict[str, Encoder]
    columns: dict[str, bool]  # those that the predictors need, and whether each holds labels
    left_out: int  # rows with a missing value

    def names(self, part: str) -> list[str]:
        return self.encoders[part].names

    def encode(self, data: Any) -> tuple[Predictors, Bool[np.ndarray, " rows"]]:
        """The predictors of the rows that have no missing value, and which rows those are."""
        frame = read_columns(data, self.columns)
        complete = frame.notna().all(axis=1).to_numpy()
        frame = like_fitted(with_plain_dtypes(frame[complete]), self.columns)
        return {part: encoder.encode(frame) for part, encoder in self.encoders.items()}, complete


def specify(
    formulas: dict[str, str], data: Any, family: Family, freq_weights: str | None
) -> tuple[Specification, Design, pd.DataFrame]:
    """The specification, the design, and its rows' columns of labels."""
    if not isinstance(freq_weights, str | None):
        raise TypeError("`freq_weights` must be the name of a column.")
    available = column_names(data)
    response, terms = parse_model(
        formulas["mean"], [name for name in available if name != freq_weights]
    )
    others = needed_columns([response], available) + ([freq_weights] if freq_weights else [])
    sides = {"mean": terms}
    for part, formula in (
        ({"dispersion": "~ 1"} if family.has_dispersion else {}) | formulas
    ).items():
        if part != "mean":
            sides[part] = parse_side(formula, [name for name in available if name not in others])
    columns = needed_columns(
        (factor for side in sides.values() for factor in side.factors), available
    )
    given = read_columns(data, others + columns)
    complete = _complete_rows(given)
    frame, weight = _weighted_rows(complete, freq_weights)

    count = _whole_numbers(response, frame, "The response")
    _check_counts(response, count, family, frame)
    encoders, predictors = {}, {}
    for part, side in sides.items():
        encoders[part], predictors[part] = learn(side, frame, weight, is_mean=part == "mean")
    design = Design(count, _without_unexposed(weight, count, predictors["mean"], frame), predictors)
    kinds = {name: holds_labels(frame[name]) for name in columns}
    specification = Specification(formulas, family, encoders, kinds, len(given) - len(complete))
    return specification, design, frame[encoders["mean"].label_columns(columns)]


def _check_counts(response: Factor, count: np.ndarray, family: Family, frame: pd.DataFrame) -> None:
    if family.zeros is Zeros.TRUNCATED and not count.all():
        raise ValueError(
            f"With `truncated=True` no count can be 0, but `{response}` is 0 in "
            f"{row_name(frame, int(np.argmin(count)))}. Drop the zeros, or model them with `hurdle=`."
        )
    if not count.any():
        raise ValueError(
            f"`{response}` is 0 in every row, so its mean is 0 and there is nothing to fit."
        )
    if family.zeros.truncates and count.max() == 1:
        raise ValueError(
            f"`{response}` is never above 1, so a law of its positive counts has nothing to fit."
        )


def _complete_rows(frame: pd.DataFrame) -> pd.DataFrame:
    missing = frame.isna()
    if (incomplete := missing.any(axis=1).to_numpy()).any():
        tally = ", ".join(f"{n} in `{name}`" for name, n in missing.sum().items() if n)
        if incomplete.all():
            raise ValueError(f"Every row has a missing value: {tally}.")
        warn(
            f"Left out {incomplete.sum()} of {len(frame)} rows for missing values: {tally}.",
            DataWarning,
        )
        return frame[~incomplete]
    return frame


def _weighted_rows(
    frame: pd.DataFrame, freq_weights: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows with a weight above 0, and their weights."""
    weight = np.ones(len(frame))
    if freq_weights and len(frame):
        weights = with_plain_dtypes(frame[[freq_weights]])
        weight = _whole_numbers(Factor(freq_weights), weights, "The frequency weight")
        frame, weight = frame[weight > 0], weight[weight > 0]
    if not len(frame):
        raise ValueError("There are no rows to fit.")
    return with_plain_dtypes(frame), weight


def _whole_numbers(factor: Factor, frame: pd.DataFrame, role: str) -> np.ndarray:
    values = evaluate_number(factor, frame)
    whole = np.isfinite(values) & (values >= 0) & (values == np.floor(values))
    if not whole.all():
        first = int(np.argmin(whole))
        raise ValueError(
            f"{role} `{factor}` must be a whole number, 0 or more, but is {values[first]} in "
            f"{row_name(frame, first)}."
        )
    return values


def _without_unexposed(
    weight: np.ndarray, count: np.ndarray, predictor: Predictor, frame: pd.DataFrame
) -> np.ndarray:
    """Weights that are 0 where the exposure is: such a row's count of 0 was certain."""
    unexposed = np.asarray(predictor.offset) == -np.inf
    if (impossible := unexposed & (count > 0)).any():
        first = int(np.argmax(impossible))
        raise ValueError(
            f"The exposure is 0 (an offset of -inf) in {row_name(frame, first)}, which makes its "
            f"count of {count[first]:.0f} impossible. Mend the exposure, or drop the row."
        )
    return np.where(unexposed, 0, weight)
