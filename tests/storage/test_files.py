import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxmix as jm
from jaxmix.storage import archive, schema
from oracles import reference_data

SAVED = Path(__file__).parent / "saved"
MODELS = [
    ("y ~ scale(x) + bs(z, df=4) + C(k, contr.sum) + offset(log(e))", {"family": "pln"}),
    ("y ~ poly(x, 2) * a + cr(z, df=3, constraints='center')", {"dispersion_formula": "~ a"}),
    ("y ~ band + C(day) + I(x > 0) + np.tanh(`odd name`)", {"hurdle": "~ center(x)"}),
    ("y ~ C(a, contr.treatment('two')) + (1 + x | day:k)", {"freq_weights": "w"}),
    ("y ~ x + (1 | band)", {}),
]


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 240
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.random(n), "e": rng.uniform(1, 2, n)})
    frame = frame.assign(
        k=rng.integers(3, size=n), a=rng.choice(["one", "two"], n), w=1 + frame.index % 2
    )
    frame["band"], frame["odd name"] = pd.cut(rng.random(n), 4), rng.normal(size=n)
    frame["day"] = pd.Timestamp("2020-01-01", tz="Europe/Oslo") + pd.to_timedelta(
        frame.index % 5, "D"
    )
    return frame.assign(
        y=rng.negative_binomial(2, 1 / (2 + np.exp(frame.x / 2 + frame.index % 5 / 2)))
    )


@pytest.fixture
def path(tmp_path, dozen):
    jm.fit("y ~ x + offset(log(e))", dozen).save(tmp_path / "fit.jaxmix")
    return tmp_path / "fit.jaxmix"


def rewrite(path, old, new):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = arrays["header"].tobytes().decode()
    assert old in header
    arrays["header"] = np.frombuffer(header.replace(old, new).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_a_loaded_fit_answers_as_the_saved_one_did(data, tmp_path, formula, options):
    fit, new = jm.fit(formula, data, **options), data[10:17]
    fit.save(tmp_path / "fit")
    loaded = jm.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(new), fit.predict()[10:17], rtol=1e-12)
    pd.testing.assert_frame_equal(*(x.predict_interval(new, of="mean") for x in (loaded, fit)))
    for name, table in fit.group_effects_sd.items():
        assert loaded.group_effects_sd[name].to_dict() == table.to_dict()
    loaded.save(tmp_path / "again")
    assert jm.load(tmp_path / "again").coef.equals(fit.coef)


@pytest.mark.slow
def test_a_new_process_checks_and_simulates_as_this_one_does(dozen, tmp_path):
    fit = jm.fit("y ~ scale(x) + (1 | g)", dozen)
    fit.save(tmp_path / "fit")
    code = f"""
import jaxmix as jm
fit, data = jm.load({str(tmp_path / "fit")!r}), {dozen.to_dict("list")}
print(fit.check(data), fit.simulate(data, draws=2))
"""
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], encoding="utf-8")
    assert printed == f"{fit.check()} {fit.simulate(draws=2)}\n"


def test_what_needs_the_fitted_rows_asks_for_them(path, dozen):
    with pytest.raises(ValueError, match="a saved fit holds none"):
        jm.load(path).predict()
    with pytest.raises(ValueError, match="other rows"):
        jm.load(path, data=dozen[1:])
    fit = jm.fit("y ~ x + offset(log(e))", dozen)
    assert_allclose(jm.load(path, data=dozen).robust_cov(cluster="g"), fit.robust_cov(cluster="g"))
    smaller = jm.fit("y ~ offset(log(e))", dozen)
    tests = jm.compare(smaller, jm.load(path), data=dozen).tests
    assert tests["statistic"].item() == pytest.approx(2 * (fit.loglik - smaller.loglik))


def test_limits_and_aliases_survive(dozen, tmp_path):
    data = dozen.assign(y=dozen.y * (dozen.g != "a"), z=2 * dozen.x)
    with pytest.warns(jm.DataWarning):
        fit = jm.fit("y ~ g + x + z", data)
    fit.save(tmp_path / "fit")
    assert str(jm.load(tmp_path / "fit").summary()) == str(fit.summary())
    assert_allclose(jm.load(tmp_path / "fit").predict(data), fit.predict())


@pytest.mark.slow
def test_a_file_does_not_grow_with_the_rows(data, tmp_path):
    sizes = []
    for copies in (1, 10):
        jm.fit("y ~ x + (1 | band)", pd.concat([data] * copies)).save(tmp_path / "fit")
        with np.load(tmp_path / "fit") as archive:
            sizes.append([archive[name].shape for name in archive if name != "header"])
            assert len(archive["header"]) < 4000
    assert sizes[0] == sizes[1]


def test_format_1_still_opens(dozen):
    """The values are those of a direct maximisation."""
    fit = jm.load(SAVED / "offset-1.jaxmix")
    assert_allclose(
        [*fit.coef, fit.dispersion, fit.loglik],
        [0.484648, 0.665216, 0.367531, -28.712311],
        atol=2e-6,
    )
    assert_allclose(fit.predict(dozen), dozen.e * np.exp(0.484648 + 0.665216 * dozen.x), rtol=1e-5)


def test_format_2_still_opens():
    """The interval is glmmTMB's."""
    fit, first = jm.load(SAVED / "nested-2.jaxmix"), reference_data("plots")[:1]
    assert_allclose(fit.predict_interval(first, of="mean"), [[111.295, 124.739]], atol=1e-3)
    crossed = jm.load(SAVED / "crossed-2.jaxmix")
    assert_allclose(crossed.predict_interval(first, of="mean"), [[28.7318, 37.0433]], atol=1e-3)


def test_format_3_still_opens():
    """The interval is glmmTMB's."""
    fit, first = jm.load(SAVED / "parts-3.jaxmix"), reference_data("parts")[:1]
    assert_allclose(fit.predict_interval(first, of="mean"), [[2.492684, 5.613194]], rtol=1e-4)


def test_the_fields_of_a_file_change_only_with_its_version(tmp_path):
    def fields(node):
        if isinstance(node, dict):
            return {name: fields(x) for name, x in node.items()}
        return [fields(x) for x in node if isinstance(x, dict)] if isinstance(node, list) else None

    jm.load(saved := SAVED / f"parts-{schema.VERSION}.jaxmix").save(tmp_path / "again")
    old, new = (fields(archive.read(path.read_bytes())) for path in (saved, tmp_path / "again"))
    assert new == old


@pytest.mark.parametrize("name", ["splines", "groups"])
def test_format_1_still_predicts_what_it_did_when_saved(name):
    rows, fit = pd.read_csv(SAVED / "rows-1.csv"), jm.load(SAVED / f"{name}-1.jaxmix")
    assert_allclose(fit.predict(rows), rows[name], rtol=1e-9)
    assert_allclose(
        fit.predict_interval(rows, of="mean")["upper"], rows[f"{name} upper"], rtol=1e-6
    )
    assert "Converged" in str(fit.summary())


@pytest.mark.parametrize("name", ["booleans", "nesting", "quirks"])
def test_format_1_keeps_the_meaning_that_its_formula_had(name, tmp_path):
    """Each of these formulas now gives another model. The values are those that version 1 gave."""
    rows = pd.read_csv(SAVED / "fitted-1.csv", dtype={"t": str})
    fit = jm.load(SAVED / f"{name}-1.jaxmix", data=rows)
    fit.save(tmp_path / "again")
    assert_allclose(fit.predict(), rows[name], rtol=1e-12)
    for same in (fit, jm.load(tmp_path / "again")):
        assert_allclose(same.predict(rows[7::-1]), rows[name][7::-1], rtol=1e-12)


@pytest.mark.parametrize("version", [1, 2])
def test_the_fitted_rows_must_be_in_their_fitted_groups(version, tmp_path):
    rows, path = pd.read_csv(SAVED / "fitted-1.csv"), SAVED / "nesting-1.jaxmix"
    if version == 2:
        jm.fit("y ~ x:f + (1 | g)", rows, family="poisson").save(path := tmp_path / "fit")
    assert_allclose(jm.load(path, data=rows[::-1]).predict(), jm.load(path).predict(rows[::-1]))
    swapped = rows.g.to_numpy(copy=True)
    swapped[[0, -1]] = swapped[[-1, 0]]
    for groups in (
        rows.g + "2",
        rows.g.replace({"p": "q", "q": "p"}),
        rows.g.replace("p", "q"),
        swapped,
    ):
        with pytest.raises(ValueError, match="`data` has other"):
            jm.load(path, data=rows.assign(g=groups))


def test_so_must_the_columns_of_every_part(dozen, tmp_path):
    jm.fit("y ~ 1", dozen, dispersion_formula="~ x").save(tmp_path / "fit")
    with pytest.raises(ValueError, match="`data` has other"):
        jm.load(tmp_path / "fit", data=dozen.assign(x=1 - dozen.x))


@pytest.mark.parametrize("expression", ["open('{}', 'w')", "log(e, open('{}', 'w').close())"])
def test_code_in_a_file_of_format_1_is_refused(tmp_path, expression):
    path = (SAVED / "offset-1.jaxmix").copy(tmp_path / "fit")
    rewrite(path, '["log(e)"', "[" + json.dumps(expression.format(tmp_path / "ran")))
    with pytest.raises(ValueError, match=r"refused.*known to be safe"):
        jm.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "expression",
    [
        "open('{}', 'w')",
        "log(e, open('{}', 'w'))",
        "np.savetxt('{}', e)",
        "e.to_csv('{}')",
        "C(e, levels=[open('{}', 'w')])",
        "[open('{}', 'w') for _ in e]",
        "(lambda: open('{}', 'w'))()",
        'scale(e, center=\'"+str(open("{}", "w"))+"\')',
        "I(np.log.__class__)",
        "I(eval)",
        "e.map(lambda _: open('{}', 'w'))",
        "I(e - open('{}', 'w').close().max())",
    ],
)
def test_code_in_a_file_is_refused(path, tmp_path, expression):
    rewrite(path, '["log(e)"', "[" + json.dumps(expression.format(tmp_path / "ran")))
    with pytest.raises(ValueError, match=r"refused.*known to be safe"):
        jm.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_fit_that_could_not_be_loaded_is_not_saved_over_a_good_one(path, dozen):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"cannot be saved.*e\.rank"):
        jm.fit("y ~ e.rank()", dozen).save(path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_no_other(path, monkeypatch):
    def fail(_):
        raise OSError(28, "The disk is full")

    before, fit = path.read_bytes(), jm.load(path)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="full"):
        fit.save(path)
    assert [other.read_bytes() for other in path.parent.iterdir()] == [before]


def test_a_newer_file_says_so(path):
    rewrite(path, '"version": 3', '"version": 99')
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        jm.load(path)


def test_a_damaged_file_never_gives_other_numbers(path):
    whole, want, pickled = path.read_bytes(), str(jm.load(path).summary()), io.BytesIO()
    np.savez(pickled, header=np.array([print], object))
    for contents in (b"", b"y,x\n1,2\n", whole[: len(whole) // 2], pickled.getvalue()):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged"):
            jm.load(path)
    outcomes = set()
    for at in range(0, len(whole), 37):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            outcomes.add(str(jm.load(path).summary()))
        except ValueError as error:
            outcomes.add(str(error).split()[2])
    assert outcomes - {want} == {"damaged,"}
