"""`grouped_log_prob`, against sums on a fine grid."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import integrals
import jaxmix as jm

GROUP = np.random.default_rng(0).permutation(np.repeat(np.arange(30), np.tile([1, 3, 12], 10)))
LAWS = {
    "Poisson": (lambda m: jm.Poisson(log_mean=m), integrals.poisson),
    "NB2": (
        lambda m: jm.GammaPoisson(log_mean=m, dispersion=0.4),
        lambda y, m: integrals.nb2(y, m, 0.4),
    ),
    "zero-inflated": (
        lambda m: jm.ZeroInflated(jm.Poisson(log_mean=m), extra_zero_logit=-1.0),
        lambda y, m: integrals.inflated(y, integrals.poisson(y, m), -1.0),
    ),
}


def draw(sd):
    """Means from 0.005 to 20, and a fifth of the groups all zeros whatever their mean."""
    rng = np.random.default_rng(1)
    log_mean = rng.uniform(-5, 3, 30)[GROUP] + rng.normal(0, 0.3, len(GROUP))
    rate = np.exp(np.minimum(log_mean + rng.normal(0, sd, 30)[GROUP], 6))
    return rng.poisson(rate) * (GROUP % 5 > 0), log_mean


def ours(name, count, log_mean, sd, group=GROUP):
    return jm.grouped_log_prob(LAWS[name][0](log_mean), count, group=group, num_groups=30, sd=sd)


def exact(name, count, log_mean, sd):
    return integrals.one_effect(lambda m: LAWS[name][1](count[:, None], m), log_mean, GROUP, sd)


@pytest.mark.parametrize("name", LAWS)
def test_each_group_is_right_for_any_sd(name, bits):
    for sd in (0.0, 0.05, 0.7, 2.0, 5.0):
        count, log_mean = draw(sd)
        tolerance = {"rtol": 0, "atol": 1e-6} if bits == 64 else {"rtol": 1e-5, "atol": 3e-5}
        assert_allclose(
            ours(name, count, log_mean, sd), exact(name, count, log_mean, sd), **tolerance
        )


@pytest.mark.parametrize("name", ["Poisson", pytest.param("NB2", marks=pytest.mark.slow)])
def test_it_has_two_derivatives_and_maps(name, x64):
    count, log_mean = draw(1.5)
    total = lambda f: lambda p: f(name, count, log_mean + p[0], p[1]).sum()
    points, steps, want = (
        np.array([[0.2, 0.0], [0.2, 1.5], [-1, 5]]),
        1e-3 * np.eye(2),
        total(exact),
    )
    slopes = lambda p: np.array([want(p + step) - want(p - step) for step in steps]) / 2e-3
    gradients = jax.jit(jax.vmap(jax.grad(total(ours))))(points)
    assert_allclose(gradients, [*map(slopes, points)], rtol=1e-5, atol=1e-4)
    bends = [(slopes(points[1] + step) - slopes(points[1] - step)) / 2e-3 for step in steps]
    assert_allclose(jax.jit(jax.hessian(total(ours)))(points[1]), bends, rtol=1e-3)


def test_a_second_peak_beyond_a_deep_valley_is_found(x64):
    count, codes = np.zeros(50), np.zeros(50, int)
    law = jm.ZeroInflated(jm.Poisson(log_mean=5.0), extra_zero_logit=-1.0)
    of_rows = lambda m: LAWS["zero-inflated"][1](count[:, None], m)
    want = integrals.one_effect(of_rows, np.full(50, 5.0), codes, 0.75)
    assert_allclose(
        jm.grouped_log_prob(law, count, group=codes, num_groups=1, sd=0.75), want, atol=1e-6
    )


@pytest.mark.parametrize("name", ["Poisson", "NB2"])
def test_an_odd_row_touches_only_its_own_group(name, x64):
    (count, log_mean), sd = draw(1.0), np.linspace(0.1, 2, 30)
    want = np.array([exact(name, count, log_mean, sd[level])[level] for level in range(5)])
    # An impossible count, a NaN, a row with no exposure, and a group with no rows.
    count = np.append(count, [-1, 2, 0])
    log_mean = np.append(log_mean, [0, np.nan, -np.inf])
    group = np.append(np.where(GROUP == 3, 29, GROUP), [0, 1, 2])
    found = ours(name, count, log_mean, sd, group)
    assert_allclose(found[:5], [-np.inf, np.nan, want[2], 0, want[4]], atol=1e-6)
    assert found[3] == 0
    slopes = jax.grad(lambda m: ours(name, count, m, sd, group)[2:].sum())(log_mean)
    assert np.isfinite(slopes[group > 1]).all()


def test_a_traced_code_out_of_range_loses_no_row():
    count, log_mean = draw(1.0)
    assert jnp.isnan(jax.jit(ours, static_argnums=0)("NB2", count, log_mean, 1.0, GROUP + 1)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"group": [0, 2]}, "from 0 to 1, but got 2"),
        ({"group": ["a", "b"]}, "integer codes"),
        ({"group": [0]}, "`group` has the shape"),
        ({"sd": -1}, "at least 0"),
        ({"sd": [1, 1, 1]}, "one number or 2"),
        ({"num_groups": 0}, "at least 1"),
        ({"count": [[1, 2]]}, "use `jax.vmap`"),
        (
            {"law": lambda: jm.Sum(jm.Poisson(mean=1), jm.GammaPoisson(mean=1, dispersion=1))},
            "has 2",
        ),
    ],
)
def test_bad_arguments_are_explained(changes, message):
    given = {
        "law": lambda: jm.Poisson(mean=1),
        "count": [1, 2],
        "group": [0, 1],
        "num_groups": 2,
        "sd": 1,
    }
    given |= changes
    with pytest.raises((ValueError, TypeError), match=message):
        jm.grouped_log_prob(given.pop("law")(), given.pop("count"), **given)
