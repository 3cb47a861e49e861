"""Group effects outside the mean, weights, REML and shapes."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln

import integrals
import jaxmix as jm
import oracles

CASES = {x["id"]: x for x in json.loads((oracles.REFERENCE / "structured.json").read_text())}


def fit_case(name, **changes):
    case = CASES[name]
    options = {"method": "laplace"} | case["options"] | changes
    return jm.fit(case["formula"], oracles.reference_data(case["data"]), **options)


def average(function, sd):
    x, log_weight = integrals.grid(201)
    return np.tensordot(np.exp(log_weight), function(sd * x), 1)


@pytest.mark.parametrize("name", CASES)
def test_matches_glmmtmb(name):
    fit, case = fit_case(name), CASES[name]
    assert fit.converged
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert_allclose((fit.coef - pd.Series(case["coef"])) / fit.se, 0, atol=1e-3)
    assert_allclose(fit.se, pd.Series(case["se"]), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name != "hurdle_groups"])
def test_the_analyses_and_a_file_take_it(name, tmp_path):
    fit, data = fit_case(name), oracles.reference_data(CASES[name]["data"])
    fit.save(tmp_path / "fit")
    loaded = jm.load(tmp_path / "fit", data=data)
    assert str(loaded.summary()) == str(fit.summary())
    for groups in ("fitted", "new"):
        mean, ends = (
            fit.predict(data[:9], groups=groups),
            fit.predict_interval(data[:9], of="mean", groups=groups),
        )
        assert ((ends["lower"] < mean) & (mean < ends["upper"])).all()
        assert_allclose(loaded.predict_interval(data[:9], of="mean", groups=groups), ends)
        assert_allclose(
            fit.simulate(data[:9], draws=40_000, groups=groups).mean(axis=0), mean, rtol=0.05
        )
    if (
        name != "reml"
    ):  # the others' data are simulated, and the weighted model leaves out their groups
        assert fit.check(draws=200).ok == (name != "weights")


def test_new_groups_average_over_the_zeros_too():
    fit, new = fit_case("zero_groups"), pd.DataFrame({"x": [0.5], "g": ["unseen"]})
    sd = {name: x.item() for name, x in fit.group_sd.items()}
    log_mean, logit = fit.coef @ [1, 0.5], fit.zero_coef @ [1, 0.5]
    kept = average(lambda u: expit(-logit - u), sd["zero:g"])
    assert_allclose(fit.predict(new), kept * np.exp(log_mean + sd["g"] ** 2 / 2), rtol=1e-8)
    own = {name: x.loc["g01"].item() for name, x in fit.group_effects.items()}
    want = np.exp(log_mean + own["g"]) * expit(-logit - own["zero:g"])
    assert_allclose(fit.predict(new.assign(g="g01")), want)
    first = oracles.reference_data("parts")[:1]  # the interval is from glmmTMB's standard error
    assert_allclose(fit.predict_interval(first, of="mean"), [[2.492684, 5.613194]], rtol=1e-4)


@pytest.mark.slow
def test_new_groups_average_over_the_dispersion_too():
    fit, new = fit_case("dispersion_groups"), pd.DataFrame({"x": 0.0, "g": "unseen", "v": [0, 40]})
    sd = {name: x.item() for name, x in fit.group_sd.items()}
    mean, dispersion = (
        np.exp(fit.coef.iloc[0] + sd["g"] ** 2 / 2),
        np.exp(fit.dispersion_coef.item()),
    )
    excess = dispersion * np.exp(sd["dispersion:g"] ** 2 / 2)
    variance = mean + mean**2 * ((1 + excess) * np.exp(sd["g"] ** 2) - 1)
    assert fit.dispersion is None
    assert_allclose(
        fit.residuals(new, kind="pearson"), (new.v - mean) / np.sqrt(variance), rtol=1e-4
    )
    draws = fit.simulate(new[:1], draws=400_000)
    assert draws.var() == pytest.approx(variance, rel=0.05)
    assert_allclose(
        fit.predict_interval(new[:1]).iloc[0], np.quantile(draws, [0.025, 0.975]), atol=1
    )


def test_with_no_extra_zeros_their_groups_vanish_too():
    data = {"y": [1, 2, 3, 2, 4, 1, 3, 9, 7, 8, 6, 9], "g": np.repeat(list("abcd"), 3)}
    fit = jm.fit("y ~ 1", data, family="poisson", zero_inflation="~ (1 | g)", method="laplace")
    assert (fit.converged, fit.boundary) == (True, ("zero:Intercept", "sd:zero:g:Intercept"))
    assert fit.loglik == pytest.approx(
        scipy.stats.poisson.logpmf(data["y"], np.mean(data["y"])).sum()
    )


@pytest.mark.slow
def test_groups_of_zeros_are_not_put_down_to_the_mean():
    """Laplace's method has poles here, and a maximum with no extra zeros that is far too low."""
    rng, g = np.random.default_rng(0), np.arange(120) // 12
    data = {"y": rng.poisson(np.exp(1.3 + rng.normal(0, 0.4, 10)[g])) * (g > 1), "g": g}
    with pytest.warns(jm.ConvergenceWarning, match="Some groups may have only zeros"):
        fit = jm.fit("y ~ (1 | g)", data, family="poisson", zero_inflation="~ (1 | g)")
    assert fit.group_sd["g"].item() < 0.7
    assert fit.loglik > jm.fit("y ~ (1 | g)", data, family="poisson").loglik + 5


def test_a_group_in_the_zeros_is_tested_on_its_boundary():
    smaller, larger = fit_case("zero_groups", zero_inflation="~ x"), fit_case("zero_groups")
    test = jm.compare(smaller, larger).tests.iloc[0]
    assert (test["test"], test["df"]) == ("likelihood ratio, on a boundary", 1)


def test_whole_weights_fit_as_frequencies_do_but_count_each_row_once(dozen):
    data = dozen.assign(w=dozen.e * (dozen.index > 0))
    weighted, repeated = (
        jm.fit("y ~ x + (1 | g)", data, **{x: "w"}) for x in ("weights", "freq_weights")
    )
    numbers = lambda fit: [fit.loglik, *fit.coef, *fit.se, *fit.group_effects["g"].Intercept]
    assert_allclose(numbers(weighted), numbers(repeated), atol=1e-7)
    assert (weighted.nobs, repeated.nobs, list(weighted.index)) == (11, 24, list(range(1, 12)))


def test_robust_errors_ignore_the_scale_of_the_weights(dozen):
    x, y, w = np.column_stack([np.ones(12), dozen.x]), dozen.y.to_numpy(), dozen.e.to_numpy() / 7
    for scale in (1e-6, 1, 1e6):
        fit = jm.fit("y ~ x", dozen.assign(w=scale * w), family="poisson", weights="w")
        mean = np.array(
            [np.average(y[own == x[:, 1]], weights=w[own == x[:, 1]]) for own in x[:, 1]]
        )
        bread, scores = np.linalg.inv(x.T * w * mean @ x), x.T * w * (y - mean)
        assert_allclose(fit.predict(), mean, rtol=1e-5)
        assert_allclose(fit.robust_cov(), bread @ scores @ scores.T @ bread, rtol=1e-4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (-0.5, "a finite number, 0 or more, but is -0.5"),
        (np.inf, "but is inf"),
        (0, "every weight is 0"),
    ],
)
def test_bad_weights_are_explained(dozen, weights, message):
    with pytest.raises(ValueError, match=message):
        jm.fit("y ~ x", dozen.assign(w=weights), weights="w")


def test_reml_with_no_groups_is_cox_and_reids(dozen):
    y, x = dozen.y.to_numpy(), dozen.x.to_numpy()
    means = np.array([y[x == own].mean() for own in x])

    def restricted(dispersion):
        information = np.bincount(x, means * (1 + dispersion * y) / (1 + dispersion * means) ** 2)
        return (
            integrals.nb2(y, np.log(means), dispersion).sum()
            - np.log(information / 2 / np.pi).sum() / 2
        )

    best = scipy.optimize.minimize_scalar(
        lambda d: -restricted(d), bounds=(0.1, 5), options={"xatol": 1e-9}
    )
    fit = jm.fit("y ~ x", dozen, reml=True)
    assert_allclose(
        [fit.loglik, fit.dispersion, *fit.predict()], [-best.fun, best.x, *means], rtol=1e-5
    )


def test_reml_by_default_is_near_the_exact_integral_over_the_intercept():
    rng, g = np.random.default_rng(0), np.arange(60) // 3
    y = rng.poisson(np.exp(rng.normal(size=20)[g]))[:, None]
    marginal = lambda b, sd: integrals.one_effect(
        lambda m: integrals.poisson(y, m), 0 * g + b, g, sd, 301
    ).sum()
    grid = np.linspace(-3, 3, 41)
    restricted = lambda sd: scipy.special.logsumexp([marginal(b, sd) for b in grid]) + np.log(0.15)
    best = scipy.optimize.minimize_scalar(lambda sd: -restricted(sd), bounds=(0.3, 3))
    intercept = scipy.optimize.minimize_scalar(lambda b: -marginal(b, best.x), bounds=(-3, 3)).x
    fit = jm.fit("y ~ 1 + (1 | g)", {"y": y[:, 0], "g": g}, family="poisson", reml=True)
    assert_allclose(
        [fit.loglik, fit.group_sd["g"].item(), *fit.coef], [-best.fun, best.x, intercept], atol=0.01
    )
    assert "REML log-likelihood" in fit.summary()
    with pytest.raises(ValueError, match="no profile"):
        fit.confint(method="profile")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "Only one of .* was fitted by REML"),
        ("y ~ 1", {"reml": True}, "different fixed effects"),
        ("y ~ I(2 * x)", {"reml": True}, "different fixed effects"),
        ("y ~ x", {"reml": True, "weights": "e"}, "weigh the rows differently"),
    ],
)
def test_likelihoods_that_do_not_compare_are_refused(dozen, formula, options, message):
    with pytest.raises(ValueError, match=message):
        jm.compare(jm.fit("y ~ x", dozen, reml=True), jm.fit(formula, dozen, **options))


def tweedie_loglik(y, mean, dispersion, power):
    """By Panjer's recursion: the law is a Poisson sum, whose jumps have these rates."""
    k, scale, index = np.arange(1, y.max() + 1), (power - 1) * dispersion * mean, 1 / (power - 1)
    log_rates = gammaln(k - 1 + index) - gammaln(index) - gammaln(k + 1) + (k - 1) * np.log(scale)
    rates = mean * np.exp(log_rates - (k - 1 + index) * np.log1p(scale))
    probs = [np.exp(((1 + scale) ** (1 - index) - 1) / ((2 - power) * dispersion))]
    for n in k:
        probs.append((k * rates)[:n] @ probs[::-1] / n)
    return np.log(probs)[y].sum()


@pytest.mark.slow
def test_the_data_choose_the_power(tmp_path):
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(4 * rng.wald(1, 1, 1500))}
    fit = jm.fit("y ~ 1", data, family="poisson_tweedie")
    best = scipy.optimize.minimize(
        lambda p: -tweedie_loglik(data["y"], *p), [4, 1, 2.8], method="Nelder-Mead"
    )
    assert_allclose(
        [fit.loglik, fit.predict()[0], fit.dispersion, *fit.shapes], [-best.fun, *best.x], atol=1e-3
    )
    _, lower, upper = fit.variance_confint().loc["power"]
    assert 2 < lower < 3 < upper
    test = jm.compare(jm.fit("y ~ 1", data), fit).tests.iloc[0]
    assert (test["test"], test["df"], test["p_value"] < 1e-4) == ("likelihood ratio", 1, True)
    fit.save(tmp_path / "fit")
    assert str(jm.load(tmp_path / "fit").summary()) == str(fit.summary())

    flat = jm.fit("y ~ 1", {"y": [2, 3, 2, 3, 4, 3]}, family="poisson_tweedie")
    assert (flat.converged, flat.dispersion, flat.shapes.isna().all()) == (True, 0, True)
    assert "nothing determines `power`" in flat.summary()
