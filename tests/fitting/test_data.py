"""Formulas, frames, and what is wrong with them."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose

import jaxmix as jm

FORMULA = "y ~ x + g + offset(log(e))"
FRAMES = {
    "polars": polars.from_pandas,
    "arrow": pyarrow.Table.from_pandas,
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {name: np.array(column.tolist()) for name, column in frame.items()},
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "narrow": lambda frame: frame.astype({"y": "uint8", "x": bool, "e": "int8"}),
    "unused category": lambda frame: frame.astype({"g": pd.CategoricalDtype(list("abcd"))}),
    "repeated index": lambda frame: frame.set_axis([7] * len(frame)),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_fit(dozen, kind):
    want, data = jm.fit(FORMULA, dozen), FRAMES[kind](dozen)
    fit = jm.fit(FORMULA, data)
    pd.testing.assert_series_equal(fit.coef, want.coef)
    assert_allclose(want.predict(data), fit.predict(dozen))


def test_columns_may_share_a_name_with_a_function_or_have_spaces(dozen):
    data = dozen.rename(columns={"x": "scale", "e": "offset", "y": "tick count"})
    fit = jm.fit("`tick count` ~ scale + offset(log(offset))", data)
    assert fit.loglik == pytest.approx(-28.712311)
    fit = jm.fit(
        "y ~ center(x) + offset(log(`days at.risk`))", dozen.rename(columns={"e": "days at.risk"})
    )
    assert fit.loglik == pytest.approx(-28.712311)


def test_integers_do_not_wrap_in_a_product(dozen):
    fit = jm.fit("y ~ I(z * z)", dozen.assign(z=dozen.x * 2**32))
    assert fit.loglik == pytest.approx(-32.797492)


def test_missing_values_are_counted_and_left_out(dozen):
    data = dozen.assign(
        x=dozen.x.mask(dozen.index < 2), g=dozen.g.mask(dozen.index == 1), unused=np.nan
    )
    before = data.copy()
    with pytest.warns(jm.DataWarning, match="2 of 12 rows.*2 in `x`, 1 in `g`"):
        fit = jm.fit("y ~ scale(x) + g", data)
    want = jm.fit("y ~ scale(x) + g", dozen[2:])
    pd.testing.assert_frame_equal(data, before)
    assert_allclose(fit.coef, want.coef)
    assert list(fit.index) == list(range(2, 12))
    assert_allclose(fit.predict(data), [np.nan, np.nan, *want.predict()])
    assert np.isnan(fit.predict(data[:2])).all()


def test_a_row_with_no_exposure_and_no_count_adds_nothing(dozen):
    data = pd.concat([dozen, pd.DataFrame({"y": [0], "x": 1, "g": "a", "e": 0})])
    fit, want = jm.fit(FORMULA, data), jm.fit(FORMULA, dozen)
    assert_allclose([*fit.coef, fit.loglik, fit.bic], [*want.coef, want.loglik, want.bic])
    assert fit.predict(data)[-1] == 0
    assert_allclose(fit.log_likelihood(fit.model), want.loglik, rtol=1e-5)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", -1, r"`y`.*-1.0 in row 'r4'"),
        ("y", 2.5, r"`y`.*2.5 in row 'r4'"),
        ("y", np.inf, r"`y`.*inf in row 'r4'"),
        ("x", np.inf, r"`x` is inf in row 'r4'"),
        ("e", 0, r"exposure is 0.*row 'r4'"),
        ("e", -1, r"offset `log\(e\)` is nan in row 'r4'"),
        ("w", 0.5, r"weight `w`.*0.5 in row 'r4'"),
    ],
)
def test_a_bad_cell_is_named(dozen, column, value, message):
    data = dozen.assign(w=1).astype({column: float}).rename(index="r{}".format)
    data.loc["r4", column] = value
    with pytest.raises(ValueError, match=message):
        jm.fit(FORMULA, data, freq_weights="w")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(ee)", {}, "no column `ee`. Did you mean `e`"),
        ("y ~ x", {"family": "NB"}, "Did you mean `nb2`"),
        ("~ x", {}, "count ~ terms"),
        ("y + x ~ e", {}, "one response"),
        ("y ~ x +", {}, "Cannot read"),
        ("y ~ 0", {}, "no coefficient"),
        ("g ~ x", {}, "`g` must be one column of numbers"),
        ("y ~ x:offset(e)", {}, "cannot interact"),
        ("y ~ x - offset(log(e))", {}, "only be added"),
        ("y ~ nonesuch(x)", {}, "nonesuch"),
        ("I(0 * y) ~ x", {}, "0 in every row"),
    ],
)
def test_a_bad_model_is_explained(dozen, formula, options, message):
    with pytest.raises(ValueError, match=message):
        jm.fit(formula, dozen, **options)


def test_no_rows(dozen):
    with pytest.raises(ValueError, match="no rows"):
        jm.fit("y ~ x", dozen[:0])


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("y ~ g", {"g": ["a", "z"]}, "`g` has the level `z`"),
        ("y ~ C(e)", {"e": [1, 9]}, r"`C\(e\)` has the level `9`"),
        ("y ~ g", {"g": [1.0, 2.0]}, "`g`"),
        ("y ~ x", {"x": ["0", "1"]}, "`x`"),
    ],
)
def test_new_rows_must_be_like_the_fitted_ones(dozen, formula, new, message):
    fit = jm.fit(formula, dozen.assign(y=dozen.y + 1))
    with pytest.raises(ValueError, match=message):
        fit.predict(new)
