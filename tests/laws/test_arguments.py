"""Constructors, dtypes, and what happens to bad input."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxmix as jm
import oracles

pytestmark = pytest.mark.usefixtures("unoptimized")

FUNCTIONS = jm.gamma_poisson_logpmf, jm.poisson_lognormal_logpmf
both_functions = pytest.mark.parametrize("logpmf", FUNCTIONS, ids=lambda f: f.__name__)


def test_textbook_forms(x64):
    law = jm.GammaPoisson.from_shape_rate(shape=3, rate=2)
    assert_allclose(
        [jnp.exp(law.log_prob(2)), law.mean, law.variance], [16 / 81, 3 / 2, 9 / 4], 1e-14
    )
    law = jm.GammaPoisson.from_shape_scale(shape=2, scale=4)
    assert_allclose(
        [*jnp.exp(law.log_prob([0, 1])), law.mean, law.variance], [0.04, 0.064, 8, 40], 1e-14
    )
    assert_allclose([law.gamma_shape, law.gamma_rate, law.gamma_scale], [2, 1 / 4, 4], 1e-14)
    law = jm.GammaPoisson.from_success_prob(successes=4, success_prob=0.6)
    got = [law.gamma_rate, law.mean, law.variance, law.success_prob]
    assert_allclose(got, [3 / 2, 8 / 3, 40 / 9, 0.6], 1e-14)


def test_lognormal_parameters(x64):
    law = jm.PoissonLogNormal.from_log_rate(loc=1, scale=2)
    assert_allclose(
        [law.loc, law.scale, law.mean, law.dispersion], [1, 2, np.e**3, np.e**4 - 1], 1e-14
    )
    assert jm.PoissonLogNormal.from_log_rate(loc=1, scale=0).dispersion == 0


def test_leaves_are_logarithms():
    assert_allclose(jax.tree.leaves(jm.GammaPoisson(mean=2, dispersion=3)), np.log([2, 3]), 1e-6)
    assert_allclose(jax.tree.leaves(jm.Poisson(mean=2)), [np.log(2)], 1e-6)


def call(function, **parameters):
    return (
        function(2, **parameters) if function in FUNCTIONS else function(**parameters).log_prob(2)
    )


@pytest.mark.parametrize(
    ("function", "name", "value", "others"),
    [
        (jm.gamma_poisson_logpmf, "mean", -1.0, {"dispersion": 1}),
        (jm.gamma_poisson_logpmf, "dispersion", -1e-3, {"mean": 1}),
        (jm.gamma_poisson_logpmf, "dispersion", -1e-3, {"mean": 0}),
        (jm.poisson_lognormal_logpmf, "mean", -1.0, {"dispersion": 1}),
        (jm.poisson_lognormal_logpmf, "dispersion", -1e-3, {"mean": 1}),
        (jm.poisson_lognormal_logpmf, "scale", -1.0, {"loc": 1}),
        (jm.poisson_lognormal_logpmf, "scale", 40.0, {"loc": 1}),
        (jm.Poisson, "mean", -1.0, {}),
        (jm.GammaPoisson, "dispersion", -1.0, {"mean": 1}),
        (jm.GammaPoisson.from_shape_rate, "rate", -1.0, {"shape": 1}),
        (jm.GammaPoisson.from_shape_scale, "shape", -1.0, {"scale": 1}),
        (jm.GammaPoisson.from_success_prob, "success_prob", 1.5, {"successes": 1}),
        (jm.PoissonLogNormal.from_log_rate, "scale", -1.0, {"loc": 1}),
    ],
)
def test_an_invalid_parameter_raises_or_under_jit_gives_nan(function, name, value, others):
    with pytest.raises(ValueError, match=f"`{name}`"):
        call(function, **{name: np.array([0.5, value])}, **others)
    assert np.isnan(jax.jit(lambda x: call(function, **{name: x}, **others))(value))


@pytest.mark.parametrize(
    "parameters",
    [
        {"mean": 1},
        {"mean": 1, "log_mean": 0, "dispersion": 1},
        {"loc": 0, "dispersion": 1},
        {"loc": 0, "scale": 1, "mean": 1},
        {"mean": "1", "dispersion": 1},
    ],
)
def test_missing_or_mixed_parameters_are_refused(parameters):
    with pytest.raises(TypeError, match="`"):
        jm.poisson_lognormal_logpmf(1, **parameters)


def test_parameters_must_broadcast():
    with pytest.raises(ValueError, match="must broadcast"):
        jm.GammaPoisson(mean=[1, 2], dispersion=[1, 2, 3])


def test_parameters_are_keyword_only():
    with pytest.raises(TypeError):
        jm.GammaPoisson(2.0, 0.5)


@both_functions
def test_outside_the_support(logpmf):
    function = lambda m, d: logpmf(np.array([-1, 2.5, np.inf, np.nan]), mean=m, dispersion=d)
    np.testing.assert_equal(np.asarray(function(3.0, 0.5)), [-np.inf] * 3 + [np.nan])
    assert np.isfinite(jax.jacrev(function, (0, 1))(3.0, 0.5)).all()


@both_functions
def test_the_dtype_follows_the_inputs(logpmf, x64):
    count = np.arange(3)
    assert logpmf(count, mean=np.float32(2), dispersion=0.5).dtype == np.float32
    assert logpmf(count, mean=jnp.bfloat16(2), dispersion=0.5).dtype == np.float32
    assert logpmf(count, mean=2, dispersion=1).dtype == np.float64


@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, lambda counts: counts[0]])
def test_counts_past_int32_do_not_wrap_without_x64(wrap):
    value = jm.gamma_poisson_logpmf(wrap([2**33]), mean=2.0**33, dispersion=0.5)
    assert_allclose(value, float(oracles.gamma_poisson_logpmf(2**33, 2**33, 0.5)), 1e-6)


def test_a_list_may_hold_traced_values():
    slope = jax.grad(lambda m: jm.Poisson(mean=[m, 2 * m]).log_prob(0).sum())(1.0)
    assert slope == pytest.approx(-3)
