"""Any data frame as a pandas frame of plain dtypes. The user's own is never changed."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jaxmix.formula.ambiguity import stray_cell
from jaxmix.messages import suggestion


def column_names(data: Any) -> list[str]:
    if isinstance(data, Mapping | pd.DataFrame):
        return [name for name in data if isinstance(name, str)]
    if not nw.dependencies.is_into_dataframe(data):
        raise TypeError(
            "`data` must be a pandas, Polars or Arrow table, or a dict of arrays, "
            f"not {type(data).__name__}."
        )
    return nw.from_native(data, eager_only=True).columns


def snapshot(data: Any) -> Any:
    """The table as it is now, with no copy of its columns: later changes to it do not show."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    return (
        dict(data)
        if isinstance(data, Mapping)
        else nw.from_native(data, eager_only=True).clone().to_native()
    )


def read_columns(data: Any, names: Iterable[str]) -> pd.DataFrame:
    """These columns, under the index that messages use to name a row."""
    names, available = list(dict.fromkeys(names)), column_names(data)
    for name in names:
        if name not in available:
            raise ValueError(f"The data have no column `{name}`. {suggestion(name, available)}")
        if available.count(name) > 1:
            raise ValueError(f"The data have several columns named `{name}`. Rename all but one.")
    if isinstance(data, pd.DataFrame):
        frame = data[names]
        for name in frame.columns[[_is_dictionary(dtype) for dtype in frame.dtypes]]:
            frame[name] = frame[name].array.__arrow_array__().to_pandas().array
        return frame
    if isinstance(data, Mapping):
        return _from_mapping(data, names)
    table = nw.from_native(data, eager_only=True)
    columns = {name: _from_series(table.get_column(name)) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)


def with_plain_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """NumPy numbers and booleans, strings and categoricals, for a frame with no missing value."""
    columns = {name: _plain(name, column) for name, column in frame.items()}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def holds_labels(column: pd.Series) -> bool:
    return column.dtype.kind not in "biuf"


def like_fitted(frame: pd.DataFrame, held_labels: Mapping[str, bool]) -> pd.DataFrame:
    """New rows, with labels wherever the fitted rows had them: formulaic would take numbers as such."""
    for name, column in frame.items():
        if holds_labels(column) and not held_labels[name]:
            raise ValueError(
                f"Column `{name}` held numbers in the fit, but holds labels here{stray_cell(column)}."
            )
    numbered = [name for name, x in frame.items() if held_labels[name] and not holds_labels(x)]
    return frame.astype(dict.fromkeys(numbered, "category")) if numbered else frame


def as_labels(values: pd.Series) -> pd.Series:
    """Whole floats as integers: one missing value makes pandas read `1` as `1.0`."""
    if values.dtype.kind != "f":
        return values
    if values.dtype == np.float32:  # through text, so that 0.1 is 0.1
        codes, levels = pd.factorize(values.to_numpy(), use_na_sentinel=False)
        values = pd.Series(levels.astype(str).astype(float)[codes], values.index)
    is_whole = (values == values.round()) & (values.abs() < 2**63)
    return values.astype(np.int64) if is_whole.all() else values


def _from_mapping(data: Mapping, names: list[str]) -> pd.DataFrame:
    # A formula with no columns still has rows, which any column can count.
    shapes = {name: np.shape(data[name]) for name in names or list(data)[:1]}
    if len(set(shapes.values())) != 1 or len(shape := next(iter(shapes.values()))) != 1:
        raise ValueError(f"The columns must be flat and of one length, but have shapes {shapes}.")
    # Series lose their index: pandas would align on it, and the rows are meant by position.
    columns = {name: _from_sequence(data[name]).array for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(shape[0]))


def _from_sequence(values: Any) -> pd.Series:
    if isinstance(values, list | tuple):
        # With a None among them, integers would become floats, and large identifiers would merge.
        return pd.Series(values, dtype=object if any(x is None for x in values) else None)
    as_is = pd.Series | pd.Index | pd.api.extensions.ExtensionArray | np.ma.MaskedArray
    return pd.Series(values if isinstance(values, as_is) else np.asarray(values))


def _from_series(series: nw.Series) -> Any:
    if series.dtype.is_integer() and series.null_count():
        # NumPy would make floats of them, and so merge large identifiers.
        return pd.array(series.to_list())
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_list(), series.dtype.categories)
    if series.implementation.is_pyarrow() and _is_dictionary(series.to_native().type):
        return series.to_native().to_pandas().array
    if series.implementation.is_pandas():
        return series.to_native().array
    if series.dtype == nw.Categorical:  # Polars' has no order of its own
        return pd.Categorical(series.cast(nw.String).to_numpy())
    if getattr(series.dtype, "time_zone", None):
        return pd.array(series.to_list())  # NumPy would drop the zone
    return series.to_numpy()


def _is_dictionary(dtype: Any) -> bool:
    """Arrow's categorical, told without importing Arrow."""
    return str(dtype).startswith("dictionary")


def _plain(name: str, column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.remove_unused_categories()
    kind = pd.api.types.infer_dtype(column)
    if kind in ("floating", "mixed-integer-float", "decimal", "empty"):
        return column.to_numpy(
            np.float32 if getattr(column.dtype, "itemsize", 8) == 4 else np.float64
        )
    if kind == "boolean":
        return column.to_numpy(bool)
    if kind == "integer":
        if column.dtype.kind == "u":
            return column.to_numpy(np.uint64)
        would_wrap = column.dtype == object and len(column) and abs(column).max() >= 2**63
        return column.to_numpy(float if would_wrap else np.int64)
    if kind == "string":
        return column.astype("str").array
    if kind.startswith(("time", "period")):
        return pd.Categorical(column.to_list())
    if kind.startswith("date"):
        return pd.Categorical(pd.DatetimeIndex(column.to_list()))
    raise ValueError(
        f"Column `{name}` holds {kind} values, which are neither all numbers nor all labels"
        f"{stray_cell(column)}. Convert it to numbers, strings or a categorical."
    )
