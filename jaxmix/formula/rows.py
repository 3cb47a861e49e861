"""Which rows are fitted, and whether their counts and weights make sense."""

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor

from jaxmix.formula.ambiguity import check_no_total, row_name
from jaxmix.formula.frames import with_plain_dtypes
from jaxmix.formula.matrices import evaluate_number
from jaxmix.messages import DataWarning, warn
from jaxmix.model.design import Predictor
from jaxmix.model.families import Family, Zeros


def check_truncation(
    response: Factor, count: np.ndarray, family: Family, frame: pd.DataFrame
) -> None:
    if family.zeros is Zeros.TRUNCATED and not count.all():
        raise ValueError(
            f"With `truncated=True` no count can be 0, but `{response}` is 0 in "
            f"{row_name(frame, int(np.argmin(count)))}. Drop the zeros, or model them with `hurdle=`."
        )


def check_counts(response: Factor, count: np.ndarray, family: Family, frame: pd.DataFrame) -> None:
    check_truncation(response, count, family, frame)
    check_no_total(str(response), count, frame)
    if not count.any():
        raise ValueError(
            f"`{response}` is 0 in every row, so its mean is 0 and there is nothing to fit."
        )
    if family.zeros.truncates and count.max() == 1:
        raise ValueError(
            f"`{response}` is never above 1, so a law of its positive counts has nothing to fit."
        )


def complete_rows(frame: pd.DataFrame) -> pd.DataFrame:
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


def weighted_rows(frame: pd.DataFrame, freq_weights: str | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows with a weight above 0, and their weights."""
    weight = np.ones(len(frame))
    if freq_weights and len(frame):
        weights = with_plain_dtypes(frame[[freq_weights]])
        weight = whole_numbers(Factor(freq_weights), weights, "The frequency weight")
        frame, weight = frame[weight > 0], weight[weight > 0]
    if not len(frame):
        raise ValueError("There are no rows to fit.")
    return frame, weight


def whole_numbers(factor: Factor, frame: pd.DataFrame, role: str) -> np.ndarray:
    values = evaluate_number(factor, frame)
    whole = np.isfinite(values) & (values >= 0) & (values == np.floor(values))
    if not whole.all():
        first = int(np.argmin(whole))
        raise ValueError(
            f"{role} `{factor}` must be a whole number, 0 or more, but is {values[first]} in "
            f"{row_name(frame, first)}."
        )
    return values


def without_unexposed(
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
