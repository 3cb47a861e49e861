"""A table of many responses, read a few columns at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Bool, Float, Int

from jaxmix.formula.ambiguity import row_name
from jaxmix.formula.frames import read_columns
from jaxmix.messages import quoted

Reader = Callable[[slice], np.ndarray]  # some columns, in every row


class Responses:
    """`positions` are the rows that are fitted, and `is_exposed` those of them that can have a count."""

    def __init__(
        self,
        counts: Any,
        data: Any,
        positions: Int[np.ndarray, " rows"],
        is_exposed: Bool[np.ndarray, " rows"],
    ) -> None:
        self._rows = read_columns(data, [])
        self._read, shape, self.names = _open(counts)
        if len(shape) != 2 or shape[0] != len(self._rows) or not shape[1]:
            hint = " Transpose it." if shape[1:] == (len(self._rows),) else ""
            raise ValueError(
                f"`counts` must have a row for each of the data's {len(self._rows)} and a column for "
                f"each response, but has the shape {shape}.{hint}"
            )
        if isinstance(counts, pd.DataFrame):
            _check_order(counts.index, self._rows.index)
        self._size, self._positions, self._is_exposed = shape[1], positions, is_exposed

    def __len__(self) -> int:
        return self._size

    def read(self, start: int, sets: int) -> Float[np.ndarray, "sets rows"]:
        """NaN where a count is missing. Sets past the last response are all zeros."""
        given = self._read(slice(start, start + sets))[self._positions]
        counts = np.zeros((sets, len(given)))
        counts[: given.shape[1]] = given.T
        invalid = counts < 0
        if given.dtype.kind == "f":
            invalid |= (counts > np.floor(counts)) | (counts == np.inf)
        self._refuse(invalid, counts, start, "must be a whole number, 0 or more")
        if not self._is_exposed.all():
            self._refuse(
                (counts > 0) & ~self._is_exposed, counts, start, "must be 0 with no exposure"
            )
        return counts

    def _refuse(self, invalid: np.ndarray, counts: np.ndarray, start: int, rule: str) -> None:
        if invalid.any():
            at, row = np.argwhere(invalid)[0]
            name = start + at if self.names is None else self.names[start + at]
            raise ValueError(
                f"The response `{name}` {rule}, but is {counts[at, row]} in "
                f"{row_name(self._rows, self._positions[row])}."
            )


def _open(counts: Any) -> tuple[Reader, tuple[int, ...], pd.Index | None]:
    if scipy.sparse.issparse(counts):
        by_column = scipy.sparse.csc_array(counts)
        return lambda at: by_column[:, at].toarray(), by_column.shape, None
    if isinstance(counts, Mapping):
        counts = pd.DataFrame({name: pd.Series(column).array for name, column in counts.items()})
    if isinstance(counts, pd.DataFrame):
        others = [dtype for dtype in set(counts.dtypes) if dtype.kind not in "biuf"]
        _check_numeric(counts.columns[counts.dtypes.isin(others)])
        # A slice takes six times as long, on the many blocks that `read_csv` leaves.
        places = np.arange(counts.shape[1])
        return (
            lambda at: counts.take(places[at], axis=1).to_numpy(float),
            counts.shape,
            counts.columns,
        )
    if nw.dependencies.is_into_dataframe(counts):
        table = nw.from_native(counts, eager_only=True)
        # Arrow stores a pandas index as columns.
        index = (getattr(counts.schema, "pandas_metadata", None) or {}).get("index_columns", [])
        table = table.drop([name for name in index if isinstance(name, str)])
        kinds = table.schema.items()
        _check_numeric([name for name, x in kinds if not (x.is_numeric() or x == nw.Boolean)])
        return (
            lambda at: table[:, at].to_numpy().astype(float),
            table.shape,
            pd.Index(table.columns),
        )
    array = (
        np.ma.filled(counts.astype(float), np.nan)
        if np.ma.is_masked(counts)
        else np.asarray(counts)
    )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"`counts` must hold numbers, not {array.dtype}.")
    return lambda at: array[:, at], array.shape, None


def _check_numeric(others: Any) -> None:
    if len(others):
        raise ValueError(
            f"Every column of `counts` must hold numbers, and {quoted(others)} does not. "
            "Move any names of rows to the index."
        )


def _check_order(of_counts: pd.Index, of_data: pd.Index) -> None:
    # A default index names no rows, so other labels say nothing against it unless they are all its own.
    is_default = any(x.equals(pd.RangeIndex(len(x))) for x in (of_counts, of_data))
    ours, theirs = of_counts.to_list(), of_data.to_list()
    shared = {*ours} & {*theirs}
    if is_default and len(shared) < len(ours):
        return
    if moved := [a for a, b in zip(ours, theirs, strict=True) if a != b and a in shared]:
        raise ValueError(
            f"`counts` and `data` have rows such as {moved[0]!r} in different orders. "
            "Pass `counts.loc[data.index]`."
        )
