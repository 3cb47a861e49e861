"""Group effects. Most fits here are Poisson, so that they share a few compiled programs."""

import jax
import numpy as np
import optax
import pandas as pd
import polars
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import jaxmix as jm


def poisson(formula, data, **options):
    return jm.fit(formula, data, family="poisson", **options)


def simulate(seed, groups, size, intercept=1.0, sd=0.7, slope_sd=0.0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size)
    x = rng.normal(size=len(g))
    log_mean = intercept + rng.normal(0, sd, groups)[g] + x * rng.normal(0.2, slope_sd, groups)[g]
    return pd.DataFrame({"y": rng.poisson(np.exp(log_mean)), "x": x, "g": g})


def by_fine_grid(data, log_mean, sd):
    """The Poisson log-likelihood with one intercept a group, by the trapezoid rule."""
    total = 0
    for _, rows in data.assign(log_mean=log_mean).groupby("g"):
        y, base = rows.y.sum(), np.exp(rows.log_mean).sum()
        effect = np.log((y + 0.5) / base) + np.linspace(-60, 12, 20_001) / np.sqrt(y + 1)
        log_density = scipy.stats.norm.logpdf(effect, 0, sd) + y * effect - base * np.exp(effect)
        total += scipy.special.logsumexp(log_density) + np.log(effect[1] - effect[0])
    return total + np.sum(data.y * log_mean - scipy.special.gammaln(data.y + 1))


@pytest.mark.parametrize(
    ("method", "loglik", "named"),
    [("auto", -53.822904, "adaptive quadrature"), ("laplace", -53.830715, "Laplace")],
)
def test_few_groups(dozen, method, loglik, named):
    fit = poisson("y ~ 1 + (1 | g)", dozen, method=method)
    assert fit.loglik == pytest.approx(loglik, abs=1e-5)
    assert fit.aic == pytest.approx(4 - 2 * loglik)
    assert named in fit.summary()


@pytest.mark.parametrize(
    "data",
    [
        simulate(0, 60, np.arange(60) % 3 + 1, intercept=-1, sd=3),
        simulate(1, 20, 4, intercept=11.5, sd=3),
        simulate(2, 40, 2, intercept=-4, sd=6),
    ],
    ids=["zeros and single rows", "counts of 1e5", "an SD of 6"],
)
def test_hard_groups_end_at_the_maximum_of_the_exact_likelihood(data):
    fit = poisson("y ~ x + (1 | g)", data)
    exact = lambda p: by_fine_grid(data, p[0] + p[1] * data.x, p[2])
    estimate, errors = np.array([*fit.coef, *fit.group_sd["g"]]), np.diag([*fit.se, 0.3]) / 10
    assert fit.converged
    assert fit.loglik == pytest.approx(exact(estimate), abs=1e-5)
    for step in errors:
        assert exact(estimate + step) == pytest.approx(exact(estimate - step), abs=2e-3)


def test_quadrature_over_two_effects():
    data = simulate(3, 12, 5, slope_sd=0.6)
    fit = poisson("y ~ x + (1 + x | g)", data, method="quadrature")
    sd, axis = fit.group_sd["g"].to_numpy(), np.linspace(-8, 8, 401)
    root = np.linalg.cholesky(fit.group_corr["g"] * np.outer(sd, sd))
    grid = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
    log_weight = scipy.stats.norm.logpdf(grid).sum(axis=0) + 2 * np.log(axis[1] - axis[0])
    rate = np.exp(
        np.column_stack([np.ones(len(data)), data.x]) @ (fit.coef.to_numpy()[:, None] + root @ grid)
    )
    by_group = (
        scipy.stats.poisson.logpmf(data.y.to_numpy()[:, None], rate).reshape(12, 5, -1).sum(axis=1)
    )
    assert fit.converged
    assert fit.loglik == pytest.approx(
        scipy.special.logsumexp(by_group + log_weight, axis=1).sum(), abs=1e-5
    )


def test_crossed_groups_against_a_dense_laplace_fit():
    data = simulate(4, 9, 8).assign(item=lambda d: np.arange(len(d)) % 4)
    data["y"] *= 1 + data.item
    fit = poisson("y ~ x + (1 | item) + (1 | g)", data, method="laplace")
    z = np.hstack([np.eye(9)[data.g], np.eye(4)[data.item]])

    def laplace(p):
        prior, effects = np.diag(np.repeat(p[2:] ** -2, [9, 4])), np.zeros(13)
        for _ in range(30):
            rate = np.exp(p[0] + p[1] * data.x.to_numpy() + z @ effects)
            information = prior + z.T @ (rate[:, None] * z)
            effects += np.linalg.solve(
                information, z.T @ (data.y.to_numpy() - rate) - prior @ effects
            )
        penalty = (
            effects @ prior @ effects + np.linalg.slogdet(information @ np.linalg.inv(prior))[1]
        )
        return scipy.stats.poisson.logpmf(data.y, rate).sum() - penalty / 2, effects, information

    best = scipy.optimize.minimize(lambda p: -laplace(p)[0], [2, 0, 0.5, 0.5])
    loglik, effects, information = laplace(best.x)
    in_order = lambda tables: np.concatenate([np.ravel(tables[name]) for name in ("g", "item")])
    assert_allclose([fit.loglik, *fit.coef, *in_order(fit.group_sd)], [loglik, *best.x], atol=1e-4)
    assert_allclose(in_order(fit.group_effects), effects, atol=1e-4)
    assert_allclose(
        in_order(fit.group_effects_sd), np.sqrt(np.diagonal(np.linalg.inv(information))), 1e-3
    )


def test_nesting_is_found_from_the_data():
    ticks = jm.datasets.grouse_ticks()
    spelt, found = (
        poisson(f"ticks ~ year + {terms}", ticks)
        for terms in ("(1|location/brood)", "(1|location) + (1|brood)")
    )
    assert found.loglik == pytest.approx(spelt.loglik, abs=1e-8)
    assert found._fitted.design.solver.chain == (0, 1)
    assert list(spelt.group_effects["location:brood"].index.names) == ["location", "brood"]
    # A new brood at a known location keeps the location's effect.
    chick = ticks[:1].assign(brood="new")
    location = spelt.group_effects["location"].loc[chick.location[0], "Intercept"]
    ratio = spelt.predict(chick) / spelt.predict(chick, groups="zero")
    assert_allclose(np.log(ratio), location + spelt.group_sd["location:brood"] ** 2 / 2)


def test_no_group_variance_is_a_boundary():
    fit = poisson("y ~ 1 + (1 | g)", {"y": [1, 4, 2, 7] * 3, "g": np.repeat(list("abc"), 4)})
    assert (fit.converged, fit.boundary, fit.group_sd["g"]["Intercept"]) == (
        True,
        ("sd:g:Intercept",),
        0,
    )
    assert_allclose([fit.loglik, *fit.se], [-26.573042, 42**-0.5], atol=1e-6)
    assert "is 0, on the boundary" in fit.summary()
    assert jax.grad(lambda factor: factor.sd.sum())(fit.model.group_factors[0]).entries == 0
    lower, upper = fit.variance_confint().loc["sd:g:Intercept", ["lower", "upper"]]
    assert lower == 0 < upper < 1


def test_a_perfect_correlation_is_a_boundary():
    g, x = np.repeat(np.arange(8), 6), np.tile([0, 1], 24)
    fit = poisson(
        "y ~ x + (1 + x | g)",
        {"y": np.round(np.exp(2 + (g - 3.5) * (0.2 + 0.2 * x))), "x": x, "g": g},
    )
    assert (fit.converged, fit.boundary) == (True, ("corr:g:Intercept:x",))
    assert fit.group_corr["g"].loc["Intercept", "x"] == 1
    assert "is +1, on the boundary" in " ".join(fit.summary().split())


def test_slopes_do_not_depend_on_the_scale_or_the_spelling():
    data = simulate(5, 30, 8, slope_sd=0.4)
    fit, moved = (
        poisson("y ~ x + (x | g)", frame) for frame in (data, data.assign(x=2000 + 100 * data.x))
    )
    assert_allclose(
        [moved.loglik, 100 * moved.group_sd["g"]["x"]], [fit.loglik, fit.group_sd["g"]["x"]], 1e-6
    )
    double, split = (
        poisson(f"y ~ x + {terms}", data) for terms in ("(1 + x || g)", "(1 | g) + (0 + x | g)")
    )
    assert_allclose(double.group_sd["g"], split.group_sd["g"])
    assert double.group_corr["g"].iloc[0, 1] == 0
    assert list(
        poisson("y ~ 1 + (0 + a | g)", data.assign(a=np.where(data.x > 0, "p", "n")))
        .group_sd["g"]
        .index
    ) == ["a[n]", "a[p]"]


@pytest.mark.slow
def test_intervals_are_walds_on_scales_with_no_bound(x64):
    fit = poisson("y ~ x + (x | g)", simulate(5, 30, 8, slope_sd=0.4))
    flat, unravel = ravel_pytree(fit.model)

    def unbounded(flat):
        factor = unravel(flat).group_factors[0]
        return jax.numpy.append(
            jax.numpy.log(factor.sd), jax.numpy.arctanh(factor.matrix[1, 0] / factor.sd[1])
        )

    covariance = np.linalg.inv(
        -jax.jit(jax.hessian(lambda flat: fit.log_likelihood(unravel(flat))))(flat)
    )
    assert_allclose(fit.cov, covariance[:2, :2], rtol=1e-4)
    jacobian = jax.jacobian(unbounded)(flat)
    margin = 1.959964 * np.sqrt(np.diagonal(jacobian @ covariance @ jacobian.T))
    ends = unbounded(flat)[:, None] + margin[:, None] * np.array([0, -1, 1])
    assert_allclose(fit.variance_confint(), [*np.exp(ends[:2]), np.tanh(ends[2])], rtol=1e-4)


def test_the_three_meanings_of_groups():
    data = simulate(5, 30, 8, slope_sd=0.4)
    fit = poisson("y ~ x + (x | g)", data)
    new = pd.DataFrame({"x": [2.0, 2.0, 2.0], "g": [3.0, 99, np.nan]})
    z, sd = np.array([1, 2]), fit.group_sd["g"].to_numpy()
    zero, variance = np.exp(z @ fit.coef), (z * sd) @ fit.group_corr["g"].to_numpy() @ (z * sd)
    own, average = zero * np.exp(z @ fit.group_effects["g"].loc[3]), zero * np.exp(variance / 2)
    assert_allclose(fit.predict(new), [own, average, np.nan])
    assert_allclose(fit.predict(new[["x"]], groups="zero"), zero)
    assert_allclose(fit.predict(new[["x"]], groups="new"), average)
    assert_allclose(fit.law().mean, fit.predict(data), rtol=1e-6)
    with pytest.raises(ValueError, match="has not seen"):
        fit.law(new)
    with pytest.raises(ValueError, match="named by numbers in the fit, but by text"):
        fit.predict({"x": [0], "g": ["3"]})


def test_a_truncated_mean_is_averaged_over_new_groups():
    fit = poisson(
        "y ~ 1 + (1 | g)",
        simulate(6, 30, 8, intercept=0, sd=1).query("y > 0"),
        truncated=True,
        method="laplace",
    )
    rate = scipy.stats.lognorm(fit.group_sd["g"]["Intercept"], scale=np.exp(fit.coef["Intercept"]))
    assert_allclose(fit.predict(groups="new"), rate.expect(lambda m: m / -np.expm1(-m)), rtol=1e-7)


@pytest.mark.parametrize("method", ["laplace", "quadrature"])
@pytest.mark.slow
def test_the_likelihood_is_differentiable_away_from_the_estimate(dozen, method, bits):
    fit = poisson("y ~ x + (1 | g)", dozen, method=method)
    flat, unravel = ravel_pytree(fit.model)
    function = jax.jit(jax.value_and_grad(lambda flat: fit.log_likelihood(unravel(flat))))
    # A fit by quadrature has its own error, of up to 1e-5, and the function has less.
    gap = 1e-5 * (method == "quadrature")
    assert_allclose(function(flat)[0], fit.loglik, rtol=1e-12 if bits == 64 else 1e-5, atol=gap)
    moved = np.asarray(flat + jax.numpy.array([3, -1, 0.5]), float)
    exact = lambda p: by_fine_grid(dozen, p[0] + p[1] * dozen.x, p[2])
    slopes = [(exact(moved + step) - exact(moved - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    assert_allclose(function(moved)[1], slopes, rtol=1e-4 if method == "quadrature" else 2e-2)


def test_frequency_weights_equal_repeated_rows(dozen):
    fit = poisson("y ~ x + (1 | g)", dozen, freq_weights="e")
    repeated = poisson("y ~ x + (1 | g)", dozen.loc[dozen.index.repeat(dozen.e)])
    numbers = lambda fit: [
        fit.bic,
        *fit.coef,
        *fit.se,
        *fit.group_effects["g"].Intercept,
        *fit.group_effects_sd["g"].Intercept,
    ]
    assert_allclose(numbers(fit), numbers(repeated), rtol=1e-5)


@pytest.mark.parametrize(
    ("term", "method"), [("(1 + x | g)", "laplace"), ("(1 | g)", "quadrature")]
)
@pytest.mark.slow
def test_on_many_rows_the_formula_for_the_errors_agrees_with_differences(term, method):
    data = simulate(5, groups=700, size=3, intercept=-1, slope_sd=0.4).assign(w=2)
    options = {"formula": f"y ~ x + {term}", "method": method}
    by_differences = poisson(data=data, freq_weights="w", **options)
    by_formula = poisson(data=data.loc[data.index.repeat(2)], **options)
    assert_allclose(by_formula.cov, by_differences.cov, rtol=1e-4)


def test_an_intercept_for_each_row_is_the_lognormal(dozen):
    data = dozen.assign(obs=range(12))
    fit = poisson("y ~ x + (1 | obs)", data)
    assert fit.loglik == jm.fit("y ~ x", data, family="pln").loglik
    assert "`family='pln'` fit" in " ".join(fit.summary().split())
    assert_allclose(fit.predict(dozen), fit.predict())
    # With no constant among the columns, the two are different models.
    assert "obs" in poisson("y ~ 0 + e + (1 | obs)", data).group_sd
    with pytest.warns(jm.DataWarning, match="competes with the dispersion"):
        jm.fit("y ~ x + (1 | obs)", data)


def test_any_optax_optimizer(dozen):
    fit = poisson("y ~ 1 + (1 | g)", dozen, optimizer=optax.adam(0.05))
    assert fit.converged
    assert fit.loglik == pytest.approx(-53.822904, abs=1e-5)


def test_other_small_data_and_node_counts_compile_nothing(dozen, compilations):
    poisson("y ~ x + (1 | g)", dozen).summary()
    compilations.clear()
    poisson("y ~ (1 | site)", simulate(7, 256, 4, sd=2).rename(columns={"g": "site"})).summary()
    assert compilations == []


def test_too_many_crossed_levels_are_refused():
    rows = np.arange(60_000)
    with pytest.raises(ValueError, match="Too many crossed effects: 6,001 of `b`"):
        jm.fit("y ~ (1 | a) + (1 | b)", {"y": rows % 3, "a": rows // 2, "b": rows % 6001})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | g", {}, "its own brackets"),
        ("y ~ x:(1 | g)", {}, "cannot interact"),
        ("y ~ (0 | g)", {}, "Left of a bar"),
        ("y ~ (1 | log(e))", {}, "Right of a bar"),
        ("y ~ (1 | gg)", {}, "Did you mean `g`"),
        ("y ~ (1 | one)", {}, "only one level"),
        ("y ~ (1 | g) + (x | g)", {}, "cannot tell apart the effects"),
        ("y ~ (I(g == 'a') | g)", {}, "never varies within a level"),
        ("y ~ (. | g)", {}, "Left of a bar"),
        ("y ~ (1 | g/one)", {}, "divide the rows in the same way"),
        ("y ~ x", {"zero_inflation": "~ (1 | one)"}, "`zero:one` has only one level"),
        ("y ~ (1 | g) + (1 | x)", {"method": "quadrature"}, "groupings that are nested"),
        ("y ~ (1 | g)", {"method": "Laplace"}, "Did you mean `laplace`"),
    ],
)
def test_a_bad_group_term_is_explained(dozen, formula, options, message):
    with pytest.raises(ValueError, match=message):
        jm.fit(formula, dozen.assign(one=1), **options)


def test_a_slope_on_a_level_of_zeros_is_refused(dozen):
    with pytest.raises(ValueError, match="rests on rows"):
        poisson("y ~ x + (x || g)", dozen.assign(y=dozen.y * (1 - dozen.x)))


def test_large_identifiers_stay_apart_beside_a_null(dozen):
    data = polars.DataFrame(
        {"y": dozen.y.to_numpy(), "g": [2**60 + i // 4 for i in range(11)] + [None]}
    )
    with pytest.warns(jm.DataWarning, match="1 in `g`"):
        assert len(poisson("y ~ (1 | g)", data).group_effects["g"]) == 3


def test_dates_name_the_same_groups_in_any_table(dozen):
    days = pd.to_datetime(np.repeat(["2020-01-01", "2020-01-02", "2020-01-03"], 4))
    fit = poisson(
        "y ~ (1 | day)", polars.DataFrame({"y": dozen.y.to_numpy(), "day": list(days.date)})
    )
    assert_allclose(fit.predict({"day": list(days.date)}), fit.predict())
    assert_allclose(fit.predict(pd.DataFrame({"day": days})), fit.predict())
    with pytest.raises(ValueError, match="by dates in the fit, but by times with a zone"):
        fit.predict(pd.DataFrame({"day": days.tz_localize("UTC")}))
