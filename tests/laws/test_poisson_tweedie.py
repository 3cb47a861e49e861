"""The Poisson-Tweedie is right at and near each point where its textbook formula is 0/0."""

import functools
import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import jaxmix as jm
import oracles


def neyman_a(count, mean, dispersion):
    clusters, poisson = np.arange(30_000), scipy.stats.poisson.logpmf
    return logsumexp(
        poisson(clusters, 1 / dispersion) + poisson(count, clusters * mean * dispersion)
    )


def polya_aeppli(count, mean, dispersion):
    """A Poisson number of geometric counts, each from 1 up."""
    stop, clusters = 1 / (1 + mean * dispersion / 2), np.arange(1, count + 1)
    if not count:
        return -mean * stop
    number = scipy.stats.poisson.logpmf(clusters, mean * stop)
    return logsumexp(number + scipy.stats.nbinom.logpmf(count - clusters, clusters, stop))


NAMED = {
    1: neyman_a,
    1.5: polya_aeppli,
    2: oracles.gamma_poisson_logpmf,
    3: oracles.poisson_inverse_gaussian_logpmf,
}


def textbook(function, *parameters):
    """With digits to spare, and just beside any 0/0."""
    with mpmath.workdps(150):
        return function(*(mpmath.mpf(x) + mpmath.mpf("1e-50") for x in parameters))


@pytest.mark.parametrize(
    "counts", [(0, 1, 6, 30), pytest.param((900, 5000), marks=pytest.mark.slow)]
)
def test_four_powers_give_named_laws(counts, bits):
    rows = list(itertools.product(counts, [0.1, 5, 2000], [0.01, 2], NAMED))
    count, mean, dispersion, power = np.array(rows).T
    got = jm.PoissonTweedie(mean=mean, dispersion=dispersion, power=power).log_prob(count)
    want = oracles.floats(NAMED[p](*row) for *row, p in rows)
    assert oracles.error(got, want) <= (1e-11 if bits == 64 else 3e-4)


@pytest.mark.slow
def test_three_derivatives_in_every_parameter_keep_their_relative_accuracy(x64):
    powers = 1.001, 1.6, 2 - 1e-7, 2, 2.2, 50, 1000
    rows = list(itertools.product([0, 7], [np.log(5)], [-140, -15, -12, -4, 1], powers))
    count, *leaves = np.array(rows).T
    leaves = np.array([*leaves[:2], np.log(leaves[2] - 1)])

    def log_prob(x):
        law = jm.PoissonTweedie(log_mean=x[0], log_dispersion=x[1], free_power=x[2])
        return law.log_prob(count)

    @jax.jit
    def slopes(directions):
        along = lambda f, v: lambda x: jax.jvp(f, (x,), (jnp.broadcast_to(v[:, None], x.shape),))
        (value, first), (_, second) = (
            found := functools.reduce(along, directions, log_prob)(leaves)
        )[0]
        return value, first, second, found[1][1][1]

    @functools.cache
    def exact(row, *steps):
        # The small shift steps off the 0/0.
        x = (mpmath.exp(x + step * (n + 0.125)) for x, n in zip(leaves[:, row], steps, strict=True))
        return oracles.poisson_tweedie_logpmf(int(count[row]), next(x), next(x), 1 + next(x))

    def difference(row, axes):
        signs = itertools.product([-1, 1], repeat=len(axes))
        moves = ((np.prod(x), np.bincount(axes, x, 3).tolist()) for x in signs)
        return sum(int(sign) * exact(row, *move) for sign, move in moves) / (2 * step) ** len(axes)

    with mpmath.workdps(350):
        step = mpmath.mpf(2) ** -60
        for axes in itertools.combinations_with_replacement(range(3), 3):
            for order, got in enumerate(slopes(np.eye(3)[list(axes)])):
                chosen = np.array(axes[:order], int)
                want = oracles.floats(difference(row, chosen) for row in range(len(rows)))
                assert_allclose(got, want, rtol=2e-8, err_msg=str(chosen))


def test_the_pgf_at_complex_points_and_up_to_where_it_diverges(x64):
    rows = list(itertools.product([-1, 0.9j, 1 - 1e-7j, 0.999, 1.001], [1e-9, 0.5], [1.2, 2, 9]))
    z, dispersion, power = np.array(rows).T
    got = jm.PoissonTweedie(mean=30, dispersion=dispersion.real, power=power.real).log_pgf(z)
    exact = lambda z: functools.partial(oracles.poisson_tweedie_log_pgf, mpmath.mpc(z), 30)
    assert_allclose(got, [complex(textbook(exact(z), *x)) for z, *x in rows], rtol=1e-13)
    law = jm.PoissonTweedie(mean=1, dispersion=1, power=np.array([[2], [3]]))
    assert_allclose(
        law.log_pgf(np.array([1.5, 2, -2.5])), [[np.log(2), np.inf, np.inf], [1, np.inf, np.inf]]
    )


def test_cumulants_of_the_rate_are_the_tweedies(x64):
    power, mean, d = np.array([1, 1.3, 2, 50]), 4, 0.5
    third, fourth = power * d**2 * mean**3, power * (2 * power - 1) * d**3 * mean**4
    second = d * mean**2
    want = [mean + 3 * second + third, mean + 7 * second + 6 * third + fourth]
    got = jm.cumulants(jm.PoissonTweedie(mean=mean, dispersion=d, power=power), 4)
    assert_allclose(got[3:], want, rtol=1e-13)


def test_no_dispersion_is_the_poisson_and_no_mean_is_zero(x64):
    law = jm.PoissonTweedie(mean=np.array([[3], [0]]), dispersion=np.array([[0], [1]]), power=2)
    count = np.arange(4)
    assert_allclose(law.log_prob(count), scipy.stats.poisson.logpmf(count, [[3], [0]]), rtol=1e-14)


@pytest.mark.slow
def test_its_series_takes_another_series(x64):
    law = jm.Compound(jm.PoissonTweedie(mean=3, dispersion=0.5, power=2), jm.Poisson(mean=2))
    count, number = np.arange(25), np.arange(200)[:, None]
    want = scipy.stats.nbinom.pmf(number, 2, 0.4) * scipy.stats.poisson.pmf(count, 2 * number)
    assert_allclose(np.exp(law.log_prob(count)), want.sum(axis=0), rtol=1e-12)


@pytest.mark.slow
def test_a_fit_to_underdispersed_counts_reaches_the_poisson():
    start, count = jm.PoissonTweedie(mean=2, dispersion=1, power=2), np.arange(9)
    weights = np.round(500 * scipy.stats.binom.pmf(count, 8, 0.5))
    found = jm.fit_law(start, count, weights)
    assert "log_dispersion" in found.boundary
    assert_allclose(found.loglik, weights @ scipy.stats.poisson.logpmf(count, 4), rtol=1e-8)


def test_the_power_is_finite_and_at_least_one():
    for wrong in ({"power": 0.9}, {"power": np.inf}, {"free_power": np.inf}):
        with pytest.raises(ValueError, match=f"`{next(iter(wrong))}` must be"):
            jm.PoissonTweedie(mean=1, dispersion=1, **wrong)
    assert_array_equal(jm.PoissonTweedie(mean=1, dispersion=1, free_power=-np.inf).power, 1)
