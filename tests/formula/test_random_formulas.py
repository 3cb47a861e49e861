"""For random formulas and tables, any rows from any kind of table are encoded as in the fit."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from jaxmix.formula.rows import Weights
from jaxmix.formula.specification import NewRows, specify
from jaxmix.model.families import FAMILIES
from jaxmix.storage import archive, formulas

ROWS, DOSES = 40, ["none", "low", "mid", "high"]
# A capital in braces is any expression of that type. The first few of each list end the recursion.
GRAMMAR = {
    "N": [
        *("x", "k", "`z 1`", "dose.cat.codes", "day.dt.month", "(day - day.min()).dt.days"),
        *("({N} + {N})", "({N} * {B})", "({B} - {B})", "({N}^2)", "abs({N})", "log(1 + abs({N}))"),
        *(
            "center({N})",
            "scale({N} + x)",
            "({N} - np.median({N}))",
            "np.minimum({N}, k.quantile(0.75))",
        ),
        *("np.where({B}, {N}, {N})", "np.clip({N}, 0, k.mean())", "np.max([{N}, {N}], axis=0)"),
        *("{L}.map(x.groupby(f).mean()).fillna(0)", "np.digitize({N}, np.quantile(x, [0.3, 0.6]))"),
    ],
    "B": [
        *(
            "flag",
            "(dose >= 'mid')",
            "(k == 2)",
            "(f != 'a')",
            "k.isin([1, 5])",
            "(day > '2020-03')",
        ),
        *("({N} > np.median({N}))", "({B} & {B})", "(~{B})", "(k > 2 | {B})", "({L} == 'b')"),
    ],
    "L": [
        *("f", "dose", "f.str.upper()", "day.dt.day_name()", "dose.str[0]", "k.astype(str)"),
        *("np.where({B}, 'a', 'b')", "({L} + '-' + {L})"),
    ],
    "T": [
        *(
            "x",
            "f",
            "dose",
            "flag",
            "C(k)",
            "C(dose, contr.poly)",
            "I({N})",
            "I({N})",
            "I({B})",
            "I({L})",
        ),
        *(
            "C({L}, contr.sum)",
            "poly({N} + x, 2)",
            "bs({N} + x, df=4)",
            "cr(x, df=3)",
            "pd.qcut(x, 3)",
        ),
    ],
}
LEAVES = 6
ACROSS_ROWS = ["k.rank()", "np.cumsum(k)", "k.groupby(f).transform('mean')"]
TABLES = [
    lambda frame: frame,
    lambda frame: frame.astype(object),
    lambda frame: frame.astype({"k": "category", "f": "category", "dose": str, "flag": int}),
    lambda frame: frame.astype({"k": float, "dose": pd.CategoricalDtype(DOSES[::-1], True)}),
    lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    lambda frame: frame.to_dict("list"),
    lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    pl.from_pandas,
    pa.Table.from_pandas,
]


def random_table(rng):
    """With many ties, which would fool a probe on the data."""
    return pd.DataFrame(
        {
            "y": rng.poisson(3, ROWS),
            "x": rng.normal(size=ROWS),
            "z 1": rng.integers(-2, 3, ROWS) / 2,
            "k": rng.integers(1, 6, ROWS),
            "f": rng.choice(["a", "b", "c"], ROWS),
            "g": rng.integers(4, size=ROWS),
            "dose": pd.Categorical(rng.choice(DOSES, ROWS), DOSES, ordered=True),
            "flag": rng.random(ROWS) < 0.5,
            "day": pd.Timestamp("2020") + pd.to_timedelta(30 * rng.integers(5, size=ROWS), "D"),
        }
    )


def random_text(rng, template, depth=3):
    class Choices(dict):
        def __missing__(self, kind):
            return random_text(
                rng, rng.choice(GRAMMAR[kind][: None if depth else LEAVES]), depth - 1
            )

    return template.format_map(Choices())


def random_formulas(rng):
    joined = "{T}" + rng.choice([" + ", ":", " * ", "/"]) + "{T}"
    templates = {
        "mean": f"y ~ {rng.choice(['0', '1'])} + {joined} + offset(np.tanh({{N}})) + (I({{N}} + x) | g)",
        "dispersion": "~ {T}",
        "zero": "~ {T}",
    }
    return {part: random_text(rng, template) for part, template in templates.items()}


def as_matrix(rows):
    parts = [x for predictor in rows.predictors.values() for x in predictor]
    return np.vstack([*parts, *(x for term in rows.terms for x in (term.codes, term.columns))])


def through_a_file(specification, path):
    archive.write(path, {x: formulas.of_encoder(y) for x, y in specification.encoders.items()})
    encoders = {x: formulas.to_encoder(y) for x, y in archive.read(path.read_bytes()).items()}
    return specification._replace(encoders=encoders)


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 600), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_any_rows_are_encoded_as_in_the_fit(seeds, tmp_path):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        data, texts = random_table(rng), random_formulas(rng)
        specification, design, _ = specify(texts, data, FAMILIES["nb2"], Weights())
        want = as_matrix(NewRows.of(design, "fitted"))
        loaded = through_a_file(specification, tmp_path / "file")
        for table in TABLES:
            rows = rng.permutation(ROWS)[: rng.choice([1, 2, 7, ROWS])]
            found = [specification, loaded][rng.integers(2)].encode(
                table(data.iloc[rows]), "fitted"
            )
            assert_allclose(as_matrix(found), want[:, rows], 1e-10, 1e-12, err_msg=str(texts))


def test_a_part_that_reads_other_rows_is_found_wherever_it_stands():
    rng = np.random.default_rng(0)
    data = random_table(rng)
    for _ in range(30):
        text = rng.choice([x for x in GRAMMAR["T"] + GRAMMAR["N"] if "{N}" in x])
        text = random_text(rng, text.replace("{N}", rng.choice(ACROSS_ROWS), 1))
        formula = rng.choice(["y ~ I({})", "y ~ f:I({})", "y ~ (0 + I({}) | g)"]).format(text)
        specification, _, _ = specify({"mean": formula}, data, FAMILIES["poisson"], Weights())
        with pytest.raises(ValueError, match="may depend on the other rows"):
            specification.encode(data[::-1], "fitted")
