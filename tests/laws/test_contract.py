"""What every law must do. Each check sets one method against another that shares no code with it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxmix as jm
from jaxmix.distributions import from_law

pytestmark = pytest.mark.usefixtures("unoptimized")

LAWS = {
    "Poisson": lambda mean: jm.Poisson(mean=mean),
    "GammaPoisson": lambda mean: jm.GammaPoisson(mean=mean, dispersion=1.5),
    "PoissonLogNormal": lambda mean: jm.PoissonLogNormal(mean=mean, dispersion=0.2),
    "PoissonInverseGaussian": lambda mean: jm.PoissonInverseGaussian(mean=mean, dispersion=0.7),
    "PoissonTweedie": lambda mean: jm.PoissonTweedie(mean=mean, dispersion=0.7, power=2.4),
    "ZeroInflated": lambda mean: jm.ZeroInflated(
        LAWS["PoissonLogNormal"](mean), extra_zero_prob=0.3
    ),
    "Hurdle": lambda mean: jm.Hurdle(LAWS["GammaPoisson"](mean), zero_logit=-1.0),
    "ZeroTruncated": lambda mean: jm.ZeroTruncated(LAWS["Poisson"](mean)),
}
MEANS = np.array([0.4, 14.0])
COUNTS = np.arange(1500.0)[:, None]


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] * (name != "GammaPoisson")) for name in LAWS
    ]
)
def law(request, x64):
    return LAWS[request.param](MEANS)


@pytest.fixture
def mass(law):
    return np.exp(law.log_prob(COUNTS))


def test_the_mass_sums_to_one_on_the_whole_numbers(law, mass):
    assert_allclose(mass.sum(axis=0), 1, rtol=1e-12)
    assert_array_equal(law.log_prob(np.resize([-1, 2.5], COUNTS.shape)), -np.inf)


@pytest.mark.parametrize("z", [[-1, -0.3, 0, 0.6, 1], [0.9j, -0.5 + 0.5j, np.exp(0.2j), 0, 1]])
def test_the_pgf_is_the_sum_over_the_pmf(law, mass, z):
    z = np.array(z)[:, None]
    want = z**COUNTS.T @ mass
    assert_allclose(law.pgf(z), want, atol=1e-12)
    has_log = np.iscomplexobj(z) | (want > 0)
    assert_allclose(np.exp(law.log_pgf(z))[has_log], want[has_log], atol=1e-12)


def test_moments_are_sums_over_the_pmf(law, mass):
    powers = np.arange(5)[:, None, None]
    raw = np.sum(COUNTS**powers * mass, axis=1)
    central = np.sum((COUNTS - raw[1]) ** powers * mass, axis=1)
    assert_allclose([law.mean, law.variance], [raw[1], central[2]], rtol=1e-11)
    assert_allclose(jm.raw_moments(law, 4), raw, rtol=1e-10)
    assert_allclose(jm.central_moments(law, 4), central, rtol=1e-10, atol=1e-11)


def test_tails_are_sums_over_the_pmf(law, mass):
    count = np.array([0, 1, 2.5, 14, 90, -1, np.inf])[:, None]
    at = count[:5, 0].astype(int)
    lower, upper = np.exp(law.log_cdf(count)), np.exp(law.log_sf(count))
    assert_allclose(lower, [*np.cumsum(mass, axis=0)[at], [0, 0], [1, 1]], rtol=1e-11)
    assert_allclose(
        upper, [*np.cumsum(mass[::-1], axis=0)[::-1][at + 1], [1, 1], [0, 0]], rtol=1e-11
    )
    assert_allclose(np.exp(law.log_prob_positive()), upper[0], rtol=1e-11)
    assert_allclose(from_law(law).cdf(count), lower)


def test_the_cdf_inverts(law, mass):
    cdf = np.cumsum(mass, axis=0)
    icdf = lambda q: law.icdf(np.broadcast_to(q, (6, 2)))  # one shape compiles once
    q = np.array([1e-300, 1e-5, 0.2, 0.5, 0.9, 1 - 1e-9])[:, None]
    assert_array_equal(icdf(q), np.sum(cdf[:, None] < q, axis=0))
    edges = np.array([0, 1, np.nan] * 2)[:, None]
    assert_array_equal(icdf(edges)[:3, 0], [np.argmax(mass[:, 0] > 0), np.inf, np.nan])
    count = np.arange(1.0, 8)[:, None]
    assert_array_equal(icdf(np.exp(law.log_cdf(count))[:6]), np.broadcast_to(count[:6], (6, 2)))


def test_samples_fit_the_pmf(law, mass):
    draws = np.asarray(law.sample(jax.random.key(0), (200_000,)))
    assert (draws.shape, draws.dtype) == ((200_000, 2), np.int64)
    for column, expected in zip(draws.T, 200_000 * mass.T, strict=True):
        observed, common = np.bincount(column, minlength=len(COUNTS)), expected > 10
        assert not observed[expected == 0].any()
        cells = [[*x[common], x[~common].sum()] for x in (observed, expected)]
        assert scipy.stats.chisquare(*cells).pvalue > 1e-3


def test_gradients_match_finite_differences(law):
    count = np.array([[0], [1], [20]])

    def values(law):
        stacked = jnp.stack([law.log_prob(count), *law.log_tails(count)])
        return jnp.where(jnp.isinf(stacked), 0, stacked)

    weights = np.random.default_rng(0).normal(size=(3, 3, 2))
    total = jax.jit(jax.value_and_grad(lambda law: jnp.sum(weights * values(law))))
    leaves, structure = jax.tree.flatten(law)
    for i, gradient in enumerate(jax.tree.leaves(total(law)[1])):
        moved = lambda h, i=i: structure.unflatten([x + h * (i == j) for j, x in enumerate(leaves)])
        assert_allclose(
            gradient.sum(),
            (total(moved(1e-5))[0] - total(moved(-1e-5))[0]) / 2e-5,
            rtol=1e-6,
            atol=1e-8,
        )


@pytest.mark.parametrize("name", LAWS)
def test_shapes_broadcast_and_float32_stays_float32(name, x64):
    law, x = LAWS[name](np.ones((3, 1), np.float32)), np.zeros(4, np.float32)
    assert law.batch_shape == law.mean.shape == law.variance.shape == (3, 1)
    for method in ("log_prob", "log_cdf", "log_sf", "icdf", "pgf", "log_pgf"):
        result = jax.eval_shape(lambda x, method=method: getattr(law, method)(x), x)
        assert (result.shape, result.dtype) == ((3, 4), np.float32)
    assert jax.eval_shape(lambda key: law.sample(key, (5,)), jax.random.key(0)).shape == (5, 3, 1)
