"""Formulas as people type them."""

import functools

import formulaic
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import jaxmix as jm
from jaxmix.formula.rows import Weights
from jaxmix.formula.specification import specify
from jaxmix.model.families import FAMILIES

poisson = functools.partial(jm.fit, family="poisson")
PAIR_MEANS = np.repeat([2, 4, 8, 16], 2)


def design(terms, data):
    """The columns' names and values, with no fit."""
    specification, found, _ = specify(
        {"mean": f"y ~ {terms}"}, data, FAMILIES["poisson"], Weights()
    )
    return specification.names("mean"), found.predictors["mean"].columns


@pytest.mark.parametrize(
    ("terms", "loglik", "size", "last"),
    [
        ("0 + flag", -28.048798, 2, 1.704748),
        ("flag:x", -24.111541, 3, 0.150659),
        ("flag/x", -22.707920, 4, 0.058926),
        ("flag * x", -22.707920, 4, -0.714264),
        ("I(x > 1):z", -14.752608, 3, 0.341342),
        ("x %in% f", -18.089873, 3, 0.492430),
        ("x %in% (f + flag)", -17.439929, 5, 0.711318),
        ("I(k > 1 & flag)", -30.127406, 2, -0.108214),
        ("I(k > 3 | x < 1 & flag)", -26.810182, 2, 0.693147),
        ("I(!flag & f %in% c('a'))", -25.860543, 2, -1.098612),
        ("I(x^2)", -26.866592, 2, 0.091081),
        ("I(z^-1)", -17.290373, 2, -4.559436),
        ("factor(k)", -15.245497, 4, 2.079442),
        ("as.factor(k)", -15.245497, 4, 2.079442),
        ("log(z, 2)", -14.968637, 2, 1.031205),
        ("I((x > 0) + (k > 2))", -16.882811, 2, 1.159787),
        ("I(-(x > 1) * z)", -21.308421, 2, -0.167596),
        ("exp10(x / 3)", -26.966521, 2, 0.089954),
        ("I((z - mean(z)) / sd(z))", -14.752618, 2, 0.836301),
        ("pmin(k, 3)", -18.071760, 2, 0.961998),
    ],
)
def test_a_formula_means_what_it_does_in_r(pairs, terms, loglik, size, last):
    """The values are `glm`'s: its log-likelihood, its number of coefficients, and the last one."""
    fit = poisson(f"y ~ {terms}", pairs)
    assert_allclose([fit.loglik, len(fit.coef), fit.coef.iloc[-1]], [loglik, size, last], atol=2e-6)


def random_condition(rng, atoms, depth):
    """Its text with only the brackets that R needs, its values, and how tightly it binds."""
    kind = rng.choice(["or", "and", "not", "atom"]) if depth else "atom"
    if kind == "atom":
        text = rng.choice(list(atoms))
        return text, atoms[text], 3 if " " in text else 4

    def operand(least):
        text, values, binding = random_condition(rng, atoms, depth - 1)
        return text if binding >= least and rng.random() < 0.9 else f"({text})", values

    if kind == "not":
        sign = rng.choice(["!", "not ", "~"])
        text, values = operand(4 if sign == "~" else 2)
        return sign + text, ~values, 2
    binding = int(kind == "and")
    (left, a), (right, b) = operand(binding), operand(binding)
    sign = rng.choice(["&", "&&", " and "] if binding else ["|", "||", " or "])
    return left + sign + right, a & b if binding else a | b, binding


def test_every_spelling_of_logic_has_the_precedence_of_r():
    rng, x = np.random.default_rng(0), np.arange(16)
    data = {"y": x, "x": x, "p": x % 2 == 1, "q": x % 4 > 1, "r": x % 8 > 3}
    atoms = {name: data[name] for name in "pqr"}
    atoms |= {"x < 6": x < 6, "x not in [2, 9]": (x != 2) & (x != 9), "x + 1 != 4": x != 3}
    for _ in range(300):
        text, want, _ = random_condition(rng, atoms, 3)
        assert_allclose(design(f"I({text})", data)[1][1], want, err_msg=text)


@pytest.mark.parametrize(
    ("expression", "want"),
    [
        ("!flag & x > 1", [0, 0, 1, 0, 0, 0, 1, 1]),
        ("k * !flag", [0, 1, 2, 0, 0, 0, 4, 4]),
        ("(z * z)^(1/2)", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("12 * k^(-1)", [12, 12, 6, 6, 4, 4, 3, 3]),
        ("1 - x^power", [1, 0, -3, -8] * 2),
        ("10^x", [1, 10, 100, 1000] * 2),
        ("x^flag^2", [0, 1, 1, 3, 0, 1, 1, 1]),
        ("(x^2 > 3) ^ flag", [1, 0, 1, 0, 1, 1, 1, 1]),
        ("abs(x)^k", [0, 1, 4, 9, 0, 1, 16, 81]),
        ("flag ^ 1", [0, 1, 1, 0, 0, 0, 1, 1]),
    ],
)
def test_negations_and_powers_stand_anywhere(pairs, monkeypatch, expression, want):
    monkeypatch.setitem(globals(), "power", 2)
    assert_allclose(design(f"I({expression})", pairs)[1][1], want)


def test_a_boolean_is_a_factor_that_keeps_its_plain_name(pairs):
    cells = pairs.groupby(["f", "flag"]).y.transform("mean")
    assert_allclose(poisson("y ~ f:flag", pairs).predict(), cells, rtol=1e-6)
    assert design("flag * x", pairs)[0] == ["Intercept", "flag", "x", "flag:x"]
    assert design("0 + flag", pairs)[0] == ["flag[False]", "flag[True]"]


def test_so_is_it_in_every_part(pairs):
    formulas = {"mean": "y ~ (0 + flag | k)", "dispersion": "~ 0 + flag", "zero": "~ flag:x"}
    found, _, _ = specify(
        formulas, pairs.assign(k=[0, 0, 1, 1, 2, 3, 2, 3]), FAMILIES["nb2"], Weights()
    )
    assert (
        found.groups[0].effect_names == found.names("dispersion") == ["flag[False]", "flag[True]"]
    )
    assert found.names("zero") == ["Intercept", "flag[False]:x", "flag[True]:x"]


@pytest.mark.parametrize(
    "terms",
    [
        "dose * x + f:z",
        "0 + f:dose + x",
        "0 + C(dose, contr.sum) * f",
        "C(k, contr.poly) + C(f, Treatment('b')):x",
        "C(k, contr.helmert)/poly(z, 2)",
        "C(k, [[1, 0], [0, 1], [1, 1], [2, 0]]) + 2:x",
        "bs(z, df=4, include_intercept=True) + cr(x, df=3):f",
        "(x + z + f)**2 - x:z + {x * z}",
    ],
)
def test_columns_and_their_names_are_formulaics(pairs, terms):
    (names, columns), want = design(terms, pairs), formulaic.model_matrix(terms, pairs)
    assert names == list(want)
    assert_allclose(columns.T, want.to_numpy(float), atol=1e-14)


@pytest.mark.parametrize("call", ["scale({})", "center({})", "poly({}, 2)", "bs({}, df=3)"])
@pytest.mark.parametrize(
    ("column", "spelling"),
    [("yield", 'Q("yield")'), ("yield", "`yield`"), ("a b", "`a b`"), ("1", "`1`")],
)
def test_a_transform_takes_a_column_of_any_name(pairs, call, column, spelling):
    data = pairs.rename(columns={"z": column, "x": "a_b"})
    want = formulaic.model_matrix(f"{call.format('z')} + x", pairs)
    assert_allclose(design(f"{call.format(spelling)} + a_b", data)[1].T, want, atol=1e-14)


@pytest.mark.parametrize("terms", ["C(np.log(k))", "C(k, contr.sum)", "C(k, Sum)", "C + C(f) * C"])
def test_functions_and_columns_have_separate_names(pairs, terms):
    data = pairs.assign(np=1, contr=2, Sum=3, log=4, C=pairs.k % 2)
    assert_allclose(poisson(f"y ~ {terms}", data).predict(data), PAIR_MEANS, rtol=1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        "np.where(k > 2, 'hi', 'lo')",
        "ifelse(k > 2, 'a)', '(b')",
        "np.select([k > 2], ['hi'], 'lo')",
        "{'hi' if 2 < k <= 4 else 'lo'}",
        "dose.map({'none': 'lo', 'low': 'lo', 'mid': 'hi', 'high': 'hi'})",
        "pd.cut(k, 2)",
    ],
)
def test_an_expression_that_gives_labels_is_a_factor(pairs, terms):
    assert_allclose(poisson(f"y ~ {terms}", pairs).predict(pairs[3:5]), [3, 12], rtol=1e-6)


def test_the_callers_constants_are_read_once_and_its_functions_are_called(pairs):
    def square(value):
        return value * value

    knots, expit = [4], scipy.special.expit
    fit = poisson("y ~ bs(z, knots=knots, degree=1) + expit(x) + x.map(square)", pairs)
    knots[0] = 6
    data = pairs.assign(a=expit(pairs.x), b=square(pairs.x))
    want = poisson("y ~ z + np.maximum(z, 4) + a + b", data).predict()
    assert_allclose(fit.predict(pairs[5:]), want[5:], rtol=1e-6)
    assert poisson("y ~ square(x)", pairs).loglik == pytest.approx(-26.866592)


def test_the_callers_number_does_not_hide_a_function(pairs):
    sd = 2
    assert poisson("y ~ I(sd * z / sd(z))", pairs).coef.iloc[1] == pytest.approx(0.836301 / sd)


@pytest.mark.parametrize("terms", ["I(x * other)", "log(other)", "offset(log(single))"])
def test_rows_never_come_from_the_caller(pairs, terms):
    other, single = np.arange(1, 9), 2.0  # noqa: F841
    with pytest.raises(ValueError, match=r"no column `(other|single)`"):
        poisson(f"y ~ {terms}", pairs)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I(k == '1')", "compares numbers with text"),
        ("I(f != 1)", "compares text with numbers"),
        ("k.isin([1, '2'])", "compares numbers with text"),
        ("I(codes * 2)", "needs numbers, and is given text"),
        ("I(codes + codes)", "needs numbers, and is given text"),
        ("log(dose)", "needs numbers"),
        ("I(codes > '7')", "have no order"),
        ("I(unordered >= 'mid')", "ordered=True"),
        ("I(dose >= 'medium')", "`medium` is not among the categories"),
        ("I(f.cat.codes)", "only a categorical has codes"),
        ("np.where(flag, 'a', 0)", "mixes text and numbers"),
        ("I(z^x)", r"write `\*\*`"),
        ("I(k & flag)", "take conditions"),
        ("np.log(z, 2)", r"Write `log\(x, base\)`"),
        ("max(x, 1)", r"Write `np.maximum\(x, 0\)`"),
        ("ns(z, 3)", r"Write `cr\("),
        ("lg(z)", "no function `lg`. Did you mean `log`"),
        ("scale(z, center=x)", "must be one number"),
        ("C(f, levels=['a'])", "`b` is not among its `levels=`"),
        ("pd.cut(z, [0, 6])", "no label in row 6"),
        ("as.numeric(f)", r"write `x.astype\(float\)`"),
        ("I(!is.na(x))", r"write `x.isna\(\)`"),
        ("I(k %% 2)", "write `%`"),
        ("I(k %in% 1:2)", "`1:2`, write a list"),
        ("k %% 2", r"`I\(k % 2\)`"),
        ("k %in% 1:2", r"write `I\(k in"),
        ("Q(0)", "name in quotes"),
        ("x.apply('rank')", "a function of one value"),
        ("I(sorted > 'a')", "have no order"),
        ("log(z", r"a `\)` is missing"),
        ("x + 1 | f", "its own brackets"),
        ("bs(z, df=3000)", "too large.*3,000 columns"),
        ("poly(z, 10**6)", "too large"),
        ("bs(z, df=50):bs(x, df=50)", "too large"),
        ("*".join(f"I(x + {i})" for i in range(30)), "too large"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(pairs, terms, message):
    data = pairs.assign(codes=["5", "10"] * 4, unordered=pairs.dose.cat.as_unordered())
    data["sorted"] = pairs.f.astype("category")
    with pytest.raises(ValueError, match=message):
        poisson(f"y ~ {terms}", data)


def test_an_exposure_without_its_log_is_refused(pairs):
    data = pairs.assign(pop=[200, 2000, 700, 900, 1500, 300, 400, 1100])
    for attempt in (
        lambda: jm.fit("y ~ x + offset(pop)", data),
        lambda: jm.fit("y ~ x", data, zero_inflation="~ offset(pop / 10)"),
        lambda: jm.fit_many("~ x + offset(pop)", data, data[["y"]]),
    ):
        with pytest.raises(ValueError, match=r"offset `pop.* runs from.*`offset\(log\(pop"):
            attempt()


def test_a_wide_offset_that_a_coefficient_can_undo_is_fitted(pairs):
    fit = poisson("y ~ z + offset(5 * z)", pairs)
    assert fit.loglik == pytest.approx(-14.752618)
