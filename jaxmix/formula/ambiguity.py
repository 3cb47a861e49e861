"""Columns that could mean two things, such as `read_csv` makes of a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxmix.messages import DataWarning, warn

# A number as people type one: with a bound, a currency, any separators, or a per cent sign.
NUMBER = re.compile(
    r"""[\s'"=<>≤≥~(+−$€£-]*[.,]?\d[\d\s.,'’]*(e[-+]?\d+)?[\s%$€£+*)"-]*""", re.IGNORECASE
)
MOST_EXAMINED = 10_000  # distinct cells: a factor with more is refused for its size
MOST_CODES = 12  # so few whole numbers, as text with no stray cell, were made labels on purpose
LEAST_TOTALLED = 10, 100  # rows and their sum, below which a last row may match that sum by chance


def row_name(table: pd.DataFrame | pd.Series, position: int) -> str:
    return f"row {table.index[[position]].tolist()[0]!r}"


def check_predictor(column: pd.Series) -> None:
    """For a column that the formula takes as it comes: as numbers if it has them, or else as labels."""
    kind, name = pd.api.types.infer_dtype(column), column.name
    if kind.startswith(("date", "time", "period")):
        raise ValueError(
            f"Column `{name}` holds dates or times. Convert it to a number in the unit that you want, "
            f"or write `C({name})` for a level each."
        )
    if kind not in ("string", "mixed", "mixed-integer"):
        return
    cells = column.dropna().astype(str)
    tally = cells.value_counts(sort=False).iloc[:MOST_EXAMINED]
    numbers = tally[[bool(NUMBER.fullmatch(cell)) for cell in tally.index]]
    are_numbers = len(numbers) > max(len(tally) / 2, 1) or (
        len(numbers) > 1 and numbers.sum() > len(cells) / 2
    )
    are_codes = len(tally) <= min(MOST_CODES, len(cells) / 2) and tally.index.str.isdecimal().all()
    if are_numbers and not (are_codes and kind == "string"):
        raise ValueError(
            f"Column `{name}` looks like numbers, but arrived as text{stray_cell(cells)}. Convert it "
            "(`read_csv` takes `na_values=`, `decimal=` and `thousands=`), or if they are labels, "
            f"write `C({name})` or make it a categorical."
        )
    check_labels(str(name), tally.index)


def stray_cell(column: pd.Series) -> str:
    """The first cell that is no number, if there is one, for a message."""
    is_stray = pd.to_numeric(column.astype(str), errors="coerce").isna().to_numpy()
    if not is_stray.any():
        return ""
    first = int(is_stray.argmax())
    return f": {row_name(column, first)} has {column.iloc[first]!r}"


def check_labels(name: str, levels: Iterable[object]) -> None:
    alike: dict[str, list[object]] = {}
    for level in levels:
        alike.setdefault(_plainest(str(level)), []).append(level)
    if blank := [level for level in alike.get("", ()) if not str(level).strip()]:
        raise ValueError(
            f"Column `{name}` has blank cells ({blank[0]!r}). Make them missing or, if blank is a "
            "level, make the column a categorical."
        )
    if pairs := [" and ".join(sorted(map(repr, same))) for same in alike.values() if len(same) > 1]:
        warn(
            f"Levels of `{name}` differ only in case, spaces or encoding, and are fitted apart: "
            f"{'; '.join(pairs[:5])}. Merge them or, if they do differ, make the column a categorical.",
            DataWarning,
        )


def check_no_total(name: str, count: np.ndarray, frame: pd.DataFrame) -> None:
    rows, total = LEAST_TOTALLED
    if len(count) > rows and count[-1] >= total and 2 * count[-1] == count.sum():
        warn(
            f"`{name}` in the last {row_name(frame, -1)} is the sum of all the others. If that is a row "
            "of totals, drop it.",
            DataWarning,
        )


def _plainest(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
