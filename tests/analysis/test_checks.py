"""A few seeded cases. The rates of false alarms and the power are measured in benchmarks/."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxmix as jm
from jaxmix.likelihood.effect_draws import draw_effects

plt.switch_backend("agg")


def simulate(seed, *, lognormal=False, zeros=0.0, site_sd=0.0):
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=1000), np.arange(1000) % 40
    multiplier = rng.lognormal(-0.6, 1.1, 1000) if lognormal else rng.gamma(1 / 0.7, 0.7, 1000)
    y = rng.poisson(10 * np.exp(0.3 * x + rng.normal(0, site_sd, 40)[site]) * multiplier)
    return pd.DataFrame({"y": y * (rng.random(1000) >= zeros), "x": x, "site": site.astype(str)})


def words(report):
    return " ".join(str(report).split())


@pytest.mark.slow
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
@pytest.mark.slow
def test_group_intercepts_do_not_hide_overdispersion(load, formula):
    report = jm.fit(formula, load(), family="poisson").check()
    assert not report.ok
    assert "more than a Poisson allows" in words(report)


@pytest.mark.slow
def test_drawn_effects_have_the_exact_law_given_a_single_zero(x64):
    y = np.tile([0, 0, 0, 40], 250)
    fitted = jm.fit(
        "y ~ 0 + one + (0 + one | g)",
        {"y": y, "one": 1 + 0 * y, "g": range(1000)},
        family="poisson",
        method="laplace",
    )._fitted
    model, keys = fitted.estimate.model, jax.random.split(jax.random.key(0), 4)
    shifts = np.concatenate(
        [
            model.group_factors[0].sd * draw_effects(key, model, fitted.design)[0][y == 0, 0]
            for key in keys
        ]
    )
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


@pytest.mark.slow
def test_plots_draw_the_data_and_keep_labels_as_text(dozen):
    hostile = r"$\nonesuch$"
    fit = jm.fit("y ~ x", simulate(0).rename(columns={"site": hostile}))
    grouped = jm.fit("y ~ (1 | g)", dozen.replace("b", hostile), family="poisson")
    _, (left, right) = plt.subplots(1, 2)
    assert jm.plot.rootogram(fit, ax=left) is left
    starts = fit.check().frequencies.index
    widths = np.pad(np.diff(starts), (0, 1), "edge")
    assert widths @ [bar.get_height() ** 2 for bar in left.patches] == pytest.approx(1000)
    jm.plot.group_effects(grouped, ax=right)
    assert [label.get_text() for label in right.get_yticklabels()] == ["c", "a", hostile]
    laws = jm.plot.laws(jm.Poisson(mean=2), jm.Poisson(mean=3), names=[hostile, "b"])
    assert laws.axes[0].lines[0].get_ydata()[0] == pytest.approx(np.exp(-2))
    for figure in (left.figure, laws, fit.check().plot(), jm.plot.residuals(fit)):
        figure.canvas.draw()  # which would fail on the label, were it typeset
    plt.close("all")


def test_a_frequency_table_passes_and_plots_every_observation():
    counts = pd.Series(np.random.default_rng(9).negative_binomial(2, 2 / 7, 1000), name="y")
    table = counts.value_counts().sort_index().reset_index()
    fit = jm.fit("y ~ 1", table, freq_weights="count")
    assert fit.check().ok
    points = jm.plot.residuals_against_mean(fit).lines[0].get_ydata()
    assert len(points) == 1000
    assert scipy.stats.kstest(points, "norm").pvalue > 0.01
    plt.close("all")


@pytest.mark.parametrize(("formula", "site_sd"), [("y ~ x", 0), ("y ~ x + (1 | site)", 0.6)])
@pytest.mark.slow
def test_other_rows_pass_unless_their_level_is_off(formula, site_sd):
    fits = [jm.fit(formula, simulate(seed, site_sd=site_sd)) for seed in range(10)]
    others = [simulate(100 + seed, site_sd=site_sd) for seed in range(10)]
    assert sum(fit.check(other).ok for fit, other in zip(fits, others, strict=True)) >= 8
    assert "higher than the fit predicts" in words(fits[0].check(others[0].eval("y = 3 * y")))


def test_advice_never_names_the_fitted_family():
    report = jm.fit("y ~ 1", {"y": np.random.default_rng(0).binomial(10, 0.5, 1000)}).check()
    assert "vary less" in words(report)
    assert "nb2'" not in words(report)


def test_a_fit_short_of_its_maximum_is_not_analysed(dozen):
    with pytest.warns(jm.ConvergenceWarning):
        fit = jm.fit("y ~ x", dozen, optimizer=optax.scale(np.inf))
    for call in (fit.check, fit.robust_cov, lambda: fit.confint(method="profile")):
        with pytest.raises(ValueError, match="did not converge"):
            call()
