"""`Likelihood`, and the default method, against brute force."""

import re

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import integrals
import jaxmix as jm


def at(likelihood, sds, **coef):
    """The model with these coefficients, and these entries in each grouping's factor."""
    model = likelihood.init()
    leaves = lambda m: [*(m.coef[part] for part in coef), *(x.entries for x in m.group_factors)]
    values = [*coef.values(), *(sds[name] for name in likelihood.effect_names)]
    return eqx.tree_at(leaves, model, [np.atleast_1d(x).astype(float) for x in values])


def stated_errors(fit):
    found = re.search(r"about (\S+) in the log-likelihood, and (\S+) SE", fit.summary())
    return float(found[1]), float(found[2])


@pytest.fixture
def nested():
    rng, inner = np.random.default_rng(3), np.arange(240) // 2
    log_mean = -2 + rng.normal(size=120)[inner] + rng.normal(size=40)[inner // 3]
    return pd.DataFrame({"y": rng.poisson(np.exp(log_mean)), "a": inner, "b": inner // 3})


def exact_nested(data, p, size=121):
    y, a, b = data[["y", "a", "b"]].to_numpy().T
    return integrals.nested_poisson(y, np.full(len(y), p[0]), a, b, p[1], p[2], size)


def test_one_effect_is_right_far_from_the_maximum(nested, x64):
    likelihood = jm.Likelihood("y ~ 1 + (1 | b)", nested)
    fit, y = jm.fit("y ~ 1 + (1 | b)", nested), nested.y.to_numpy()[:, None]
    assert likelihood(fit.model) == pytest.approx(fit.loglik, abs=1e-5)
    assert likelihood(likelihood.init()) > fit.loglik - 20
    for intercept, sd in [(-2, 0), (1, 0.6), (-1, 5), (-9, 8)]:
        model = at(likelihood, {"b": sd}, mean=intercept, dispersion=np.log(0.5))
        log_mean = np.full(len(y), intercept)
        want = integrals.one_effect(
            lambda m: integrals.nb2(y, m, 0.5), log_mean, nested.b, sd, 4001
        )
        assert_allclose(
            [likelihood(model), fit.log_likelihood(model)], want.sum(), atol=1e-6, rtol=0
        )


def test_nested_effects_are_right_far_from_the_maximum(nested, x64):
    likelihood = jm.Likelihood("y ~ 1 + (1 | a) + (1 | b)", nested[:48], family="poisson")
    for p in [(-2, 1, 1), (-3, 5, 0.2), (0, 0.3, 4)]:
        found = likelihood(at(likelihood, {"a": p[1], "b": p[2]}, mean=p[0]))
        assert found == pytest.approx(exact_nested(nested[:48], p, 401), abs=1e-6)


@pytest.mark.slow
def test_effects_in_two_parts_and_their_slopes(nested, x64):
    likelihood = jm.Likelihood("y ~ (1 | b)", nested, family="poisson", zero_inflation="~ (1 | b)")
    (x, log_weight), y = integrals.grid(161), nested.y.to_numpy()[:, None, None]

    def exact(p):
        log_probs = integrals.inflated(
            y, integrals.poisson(y, p[0] + p[2] * x[:, None]), p[1] + p[3] * x
        )
        by_group = integrals.by_group(log_probs, nested.b) + log_weight[:, None] + log_weight
        return logsumexp(by_group, axis=(1, 2)).sum()

    p = np.array([-1, -0.5, 1.5, 2.0])
    model = at(likelihood, {"b": p[2], "zero:b": p[3]}, mean=p[0], zero=p[1])
    value, gradient = jax.jit(jax.value_and_grad(likelihood))(model)
    slopes = [(exact(p + step) - exact(p - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
    assert_allclose(
        [value, *np.concatenate(jax.tree.leaves(gradient))], [exact(p), *slopes], atol=1e-5
    )


def test_another_model_is_refused(dozen):
    likelihood = jm.Likelihood("y ~ x + (1 | g)", dozen)
    for other in (jm.Likelihood("y ~ (1 | g)", dozen), jm.Likelihood("y ~ x", dozen, family="pln")):
        with pytest.raises(ValueError, match="This likelihood takes a model with the family NB2"):
            likelihood(other.init())


def test_the_default_reaches_the_exact_maximum_of_sparse_nested_groups(nested):
    def pull(fit):
        point = np.array([*fit.coef, fit.group_sd["a"].item(), fit.group_sd["b"].item()])
        return point, abs(
            integrals.pull(lambda p: exact_nested(nested, p, 41), point, [0.3] * 3)
        ).max()

    fit, laplace, strict = (
        jm.fit("y ~ 1 + (1 | a) + (1 | b)", nested, family="poisson", method=method)
        for method in ("auto", "laplace", "quadrature")
    )
    (point, shift), (loglik_error, stated_shift) = pull(fit), stated_errors(fit)
    assert fit.converged
    assert "adaptive quadrature" in fit.summary()
    assert max(shift, stated_shift) < 0.03 < 0.2 < pull(laplace)[1]
    assert abs(fit.loglik - exact_nested(nested, point)) < 3 * loglik_error < 0.1
    assert strict.loglik == pytest.approx(exact_nested(nested, pull(strict)[0]), abs=1e-5)
    assert "Its error" not in laplace.summary()


def tables(seed, count, side=3):
    """Separate square tables: the rows and the columns cross, and brute force can still reach them."""
    rng, (table, a, b) = np.random.default_rng(seed), np.indices((count, side, side)).reshape(3, -1)
    a, b = table * side + a, table * side + b
    log_mean = -1.8 + rng.normal(size=a.max() + 1)[a] + rng.normal(size=b.max() + 1)[b]
    return pd.DataFrame({"y": rng.poisson(np.exp(log_mean)), "a": a, "b": b})


def exact_crossed(data, p):
    log_prob = lambda y, a, b: integrals.poisson(y, p[0] + p[1] * a + p[2] * b)
    return integrals.crossed_tables(log_prob, data.y.to_numpy())


@pytest.mark.slow
def test_the_default_reaches_the_exact_maximum_of_sparse_crossed_groups():
    data, formula = tables(0, 40), "y ~ 1 + (1 | a) + (1 | b)"
    exact = lambda p: exact_crossed(data, p)
    fit, laplace = (jm.fit(formula, data, family="poisson", method=x) for x in ("auto", "laplace"))
    point, other = (
        np.array([*x.coef, x.group_sd["a"].item(), x.group_sd["b"].item()]) for x in (fit, laplace)
    )
    assert fit.converged
    assert "expectation propagation" in fit.summary()
    assert abs(integrals.pull(exact, point, [0.2] * 3)).max() < 0.05
    assert abs(integrals.pull(exact, other, [0.2] * 3)).max() > 0.1
    assert abs(fit.loglik - exact(point)) < 0.1 < 1 < abs(laplace.loglik - exact(other))
    assert stated_errors(fit)[1] < 0.05
    shuffled = jm.fit(formula, data.sample(frac=1, random_state=0), family="poisson")
    assert shuffled.loglik == pytest.approx(fit.loglik, abs=1e-7)
    # In a comparison, Laplace's fit is refitted.
    smaller = jm.fit("y ~ 1 + (1 | a)", data, family="poisson")
    assert_allclose(
        jm.compare(smaller, laplace).table["loglik"], [smaller.loglik, fit.loglik], atol=0.05
    )


@pytest.mark.slow
def test_a_sample_of_anchors_serves_on_many_rows(x64):
    data = tables(1, 170)
    likelihood = jm.Likelihood("y ~ 1 + (1 | a) + (1 | b)", data, family="poisson")
    want = exact_crossed(data, [-1.8, 1, 0.8])
    assert likelihood(at(likelihood, {"a": 1, "b": 0.8}, mean=-1.8)) == pytest.approx(
        want, abs=0.15
    )


@pytest.mark.slow
def test_propagation_takes_effects_in_two_parts(x64):
    """The mean's groups are a table's rows, and the zeros' its columns."""
    data = tables(2, 30).assign(y=lambda d: 2 * d.y)
    options = {"family": "poisson", "zero_inflation": "~ (1 | b)"}
    log_prob = lambda y, a, b: integrals.inflated(y, integrals.poisson(y, 0.3 + 0.8 * a), b)
    want = integrals.crossed_tables(log_prob, data.y.to_numpy())
    found, laplace = (
        own(at(own, {"a": 0.8, "zero:b": 1}, mean=0.3, zero=0))
        for own in (
            jm.Likelihood("y ~ (1 | a)", data, method=x, **options) for x in ("auto", "laplace")
        )
    )
    assert abs(found - want) < 0.2 < 1 < abs(laplace - want)
