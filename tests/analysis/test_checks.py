"""A few seeded cases. The rates of false alarms and the power are measured in benchmarks/."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxmix as jm
from jaxmix.likelihood.effect_draws import draw_shifts

plt.switch_backend("agg")


def simulate(seed, *, lognormal=False, zeros=0.0, site_sd=0.0):
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=1000), np.arange(1000) % 40
    multiplier = rng.lognormal(-0.6, 1.1, 1000) if lognormal else rng.gamma(1 / 0.7, 0.7, 1000)
    y = rng.poisson(10 * np.exp(0.3 * x + rng.normal(0, site_sd, 40)[site]) * multiplier)
    return pd.DataFrame({"y": y * (rng.random(1000) >= zeros), "x": x, "site": site.astype(str)})


def words(report):
    return " ".join(str(report).split())


def test_a_right_model_passes_with_even_p_values():
    reports = [jm.fit("y ~ x", simulate(seed)).check(seed=seed) for seed in range(20)]
    assert sum(not report.ok for report in reports) <= 3
    assert 0.4 < np.mean([report.table["p_value"] for report in reports]) < 0.62


@pytest.mark.parametrize(
    ("fault", "check", "advice"),
    [
        ({"lognormal": True}, "skewness of residuals", "family='pln'"),
        ({"zeros": 0.15}, "zeros", "zero_inflation="),
        ({"site_sd": 0.6}, "association within site", "(1 | site)"),
    ],
)
def test_a_fault_is_named_with_its_cure(fault, check, advice):
    report = jm.fit("y ~ x", simulate(0, **fault)).check()
    assert not report.ok
    assert report.table.loc[check, "observed"] > report.table.loc[check, "upper"]
    assert advice in words(report)


def test_the_table_reports_the_data_itself():
    data = simulate(1)
    report = jm.fit("y ~ x", data).check()
    assert report.table["observed"][["zeros", "maximum"]].tolist() == [
        (data.y == 0).sum(),
        data.y.max(),
    ]
    assert_allclose(
        report.frequencies["observed"], np.histogram(data.y, [*report.frequencies.index, np.inf])[0]
    )


def test_numbered_groups_are_checked_on_request_and_other_data_too():
    data = simulate(2, site_sd=0.6).astype({"site": int})
    fit = jm.fit("y ~ x", data)
    assert "(1 | site)" in words(fit.check(by="site"))
    assert fit.check(simulate(3, zeros=0.5)).table.loc["zeros", "observed"] > 500
    with pytest.raises(ValueError, match="`x` must have several levels"):
        fit.check(by="x")


def test_weights_count_as_repeated_rows():
    data = simulate(4).assign(w=[0, 2] * 500)
    weighted = jm.fit("y ~ x", data, freq_weights="w").check()
    repeated = jm.fit("y ~ x", data.loc[data.index.repeat(data.w)]).check()
    assert_allclose(weighted.table, repeated.table, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("load", "formula"),
    [
        (jm.datasets.epilepsy, "seizures ~ log_baseline * treatment + log_age + (1 | patient)"),
        (jm.datasets.grouse_ticks, "ticks ~ year + altitude + (1 | brood)"),
    ],
)
def test_group_intercepts_do_not_hide_overdispersion(load, formula):
    report = jm.fit(formula, load(), family="poisson").check()
    assert not report.ok
    assert "more than a Poisson allows" in words(report)


def test_drawn_effects_have_the_exact_law_given_a_single_zero(x64):
    y = np.tile([0, 0, 0, 40], 250)
    fitted = jm.fit(
        "y ~ 0 + one + (0 + one | g)",
        {"y": y, "one": 1 + 0 * y, "g": range(1000)},
        family="poisson",
        method="laplace",
    )._fitted
    model, keys = fitted.estimate.model, jax.random.split(jax.random.key(0), 4)
    shifts = np.concatenate([draw_shifts(key, model, fitted.design)[y == 0] for key in keys])
    grid = np.linspace(-60, 30, 9001)
    density = scipy.stats.norm.pdf(grid, 0, model.group_factors[0].sd[0]) * np.exp(
        -np.exp(model.coef["mean"] + grid)
    )
    assert (
        scipy.stats.kstest(
            np.interp(shifts, grid, np.cumsum(density) / density.sum()), "uniform"
        ).pvalue
        > 1e-3
    )


def test_plots_draw_the_data_and_keep_labels_as_text(dozen):
    hostile = r"$\nonesuch$"
    fit = jm.fit("y ~ x", simulate(0).rename(columns={"site": hostile}))
    grouped = jm.fit("y ~ (1 | g)", dozen.replace("b", hostile), family="poisson")
    _, (left, right) = plt.subplots(1, 2)
    assert jm.plot.rootogram(fit, ax=left) is left
    assert sum(bar.get_height() ** 2 for bar in left.patches) == pytest.approx(1000)
    jm.plot.group_effects(grouped, ax=right)
    assert [label.get_text() for label in right.get_yticklabels()] == ["c", "a", hostile]
    laws = jm.plot.laws(jm.Poisson(mean=2), jm.Poisson(mean=3), names=[hostile, "b"])
    assert laws.axes[0].lines[0].get_ydata()[0] == pytest.approx(np.exp(-2))
    for figure in (left.figure, laws, fit.check().plot(), jm.plot.residuals(fit)):
        figure.canvas.draw()  # which would fail on the label, were it typeset
    plt.close("all")
