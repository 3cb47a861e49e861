"""A mixture may have parameters beyond its mean and its dispersion."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxmix as jm
from jaxmix.distributions import from_law

pytestmark = pytest.mark.usefixtures("unoptimized")

SHARE = jm.Shape(start=0.3, low=0, high=1)
FREE = np.array([-30, -1.5, 0, 2, 30])
SHAPES = {
    jm.Shape(0): FREE,
    jm.Shape(2, low=1): 1 + np.exp(FREE),
    jm.Shape(2, high=3): 3 - np.exp(-FREE),
    jm.Shape(2, low=-1, high=3): 1 + 2 * np.tanh(FREE / 2),
}


class Delaporte(jm.PoissonMixture):
    shapes: ClassVar = {"poisson_share": SHARE}

    @staticmethod
    def log_pgf_kernel(z, mean, dispersion, poisson_share):
        gap, scale = mean.value * (1 - z), dispersion.value / (1 - poisson_share)
        return -poisson_share * gap - (1 - poisson_share) * jnp.log1p(scale * gap) / scale


class Drawn(Delaporte):
    @staticmethod
    def sample_multiplier(key, dispersion, shape, poisson_share):
        scale = dispersion.value / (1 - poisson_share)
        return poisson_share + scale * jax.random.gamma(key, (1 - poisson_share) / scale, shape)


def delaporte_pmf(mean, dispersion, share):
    """A Poisson count plus a negative binomial one."""
    count, size = np.arange(300), (1 - share) ** 2 / dispersion
    rest = scipy.stats.nbinom.pmf(count, size, size / (size + mean * (1 - share)))
    return np.convolve(scipy.stats.poisson.pmf(count, mean * share), rest)[:300]


def subclass(parent=jm.PoissonMixture, **namespace):
    return type(parent)("Own", (parent,), namespace)


@pytest.mark.parametrize("shape", SHAPES)
def test_numpy_is_constrained_without_compiling(shape, compilations):
    value = shape.constrain(FREE)
    assert type(value) is np.ndarray
    assert_allclose(value, SHAPES[shape], rtol=1e-15)
    assert_allclose(shape.unconstrain(value)[1:-1], FREE[1:-1], atol=1e-15)
    assert_array_equal(shape.constrain(np.array([-np.inf, np.inf])), [shape.low, shape.high])
    assert_array_equal(shape.unconstrain(np.array([shape.low, shape.high])), [-np.inf, np.inf])
    assert not np.isnan(shape.constrain(np.array([-1e4, 1e4]))).any()
    assert shape.constrain(shape.unconstrain(shape.start)) == pytest.approx(shape.start)
    assert not compilations


@pytest.mark.parametrize("shape", SHAPES)
def test_tracers_are_constrained(shape, x64):
    assert_allclose(jax.jit(shape.constrain)(FREE), SHAPES[shape], rtol=1e-15)
    round_trip = jax.value_and_grad(lambda x: shape.unconstrain(shape.constrain(x)))
    assert_allclose(jax.jit(jax.vmap(round_trip))(FREE[1:-1]), [FREE[1:-1], [1] * 3], atol=1e-14)


@pytest.mark.parametrize("numbers", [(0, 0, 1), (2, 0, 1), (0.5, 1, 0), (np.nan,), (np.inf,)])
def test_the_start_is_strictly_between_the_bounds(numbers):
    with pytest.raises(ValueError, match="low < start < high"):
        jm.Shape(*numbers)


def test_each_shape_is_one_more_unconstrained_leaf():
    class Wider(Delaporte):
        shapes: ClassVar = Delaporte.shapes | {"lean": jm.Shape(0)}
        log_pgf_kernel = staticmethod(lambda z, mean, dispersion, lean, poisson_share: lean * z)

    law = Wider(mean=1, dispersion=1, poisson_share=[0.2, 0.5], free_lean=3)
    leaves = {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(law)}
    assert list(leaves) == [".log_mean", ".log_dispersion", ".free_poisson_share", ".free_lean"]
    assert (law.batch_shape, law.lean.shape) == ((2,), (1,))
    assert_allclose(law.free_poisson_share, [np.log(0.25), 0], atol=1e-6)
    assert_allclose(law.poisson_share, [0.2, 0.5], rtol=1e-6)
    assert_allclose(law.log_pgf(2), 6)
    assert len(jax.tree.leaves(jm.GammaPoisson(mean=1, dispersion=1))) == 2


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"poisson_share": [0.5, 1.2]}, ValueError, "`poisson_share` must be .* at most 1, .* 1.2"),
        ({"poisson_share": "half"}, TypeError, "`poisson_share` must be a real number"),
        ({}, TypeError, "exactly one of `poisson_share=` and `free_poisson_share=`"),
        ({"poisson_share": 0.5, "free_poisson_share": 0}, TypeError, "exactly one"),
        ({"share": 0.5}, TypeError, "no parameter `share`. It takes .* `poisson_share=`"),
    ],
)
def test_a_wrong_argument_is_named(given, error, message):
    with pytest.raises(error, match=message):
        Delaporte(mean=3, dispersion=0.5, **given)


@pytest.mark.parametrize(
    "name", ["mean", "dispersion", "zero", "log_mean", "variance", "sample", "shapes", "a b", "if"]
)
def test_a_name_that_has_a_meaning_is_refused(name):
    with pytest.raises(TypeError, match=name):
        subclass(shapes={name: SHARE})


@pytest.mark.parametrize(
    ("parent", "namespace", "message"),
    [
        (jm.PoissonMixture, {"shapes": {"a": 0.3}}, "dict from names to `jm.Shape`s"),
        (jm.PoissonMixture, {"shapes": {"a": SHARE, "free_a": SHARE}}, "`free_a` already"),
        (jm.PoissonMixture, {"shapes": {"free_a": SHARE, "a": SHARE}}, "`free_a` already"),
        (jm.GammaPoisson, {"shapes": {"a": SHARE}}, "inherit `logpmf_kernel`"),
        (Delaporte, {"logpmf_kernel": staticmethod(lambda *_: 0)}, "inherit `logpmf_kernel`"),
        (Delaporte, {"shapes": {}}, "keep its parent's shape `poisson_share`"),
        (Delaporte, {"poisson_share": 0.5}, "`poisson_share` already"),
        (
            Delaporte,
            {"shapes": Delaporte.shapes | {"a": SHARE}},
            "log_pgf_kernel.*poisson_share, a",
        ),
        (Delaporte, {"sample_multiplier": staticmethod(lambda a, b, c: 1)}, "sample_multiplier"),
    ],
)
def test_a_class_that_would_ignore_a_shape_is_refused(parent, namespace, message):
    with pytest.raises(TypeError, match=message):
        subclass(parent, **namespace)


def test_probabilities_and_moments_follow_the_shape(x64):
    law = Delaporte(mean=3, dispersion=0.5, poisson_share=np.array([[0], [0.4]]))
    mass, count = np.array([delaporte_pmf(3, 0.5, x) for x in (0, 0.4)]), np.arange(300)
    assert_allclose(from_law(law).log_prob(count[:30]), np.log(mass[:, :30]), rtol=1e-12)
    assert_allclose(jm.raw_moments(law, 3)[3, :, 0], mass @ count**3, rtol=1e-12)


def test_the_multiplier_is_drawn_with_its_shape():
    draws = Drawn(mean=3, dispersion=0.5, poisson_share=[0.1, 0.8]).sample(jax.random.key(0), 10**5)
    want = [delaporte_pmf(3, 0.5, share)[0] for share in (0.1, 0.8)]
    assert_allclose(np.mean(np.asarray(draws) == 0, axis=0), want, rtol=0.04)


@pytest.mark.slow
def test_laws_made_from_it_keep_the_shape(x64):
    law, mass = Delaporte(mean=3, dispersion=0.5, poisson_share=0.4), delaporte_pmf(3, 0.5, 0.4)
    assert_allclose(law.rate_posterior_mean(7), 8 * mass[8] / mass[7], rtol=1e-11)
    made = {
        0.8 * mass[2]: jm.ZeroInflated(law, extra_zero_prob=0.2),
        0.8 * mass[2] / (1 - mass[0]): jm.Hurdle(law, zero_prob=0.2),
        mass[2] / (1 - mass[0]): jm.ZeroTruncated(law),
        delaporte_pmf(1.5, 0.5, 0.4)[2]: jm.Thinned(law, keep_prob=0.5),
    }
    assert_allclose([np.exp(x.log_prob(2)) for x in made.values()], list(made), rtol=1e-12)


@pytest.mark.slow
def test_under_vmap_a_shape_out_of_range_gives_nan(x64):
    make = lambda share: Delaporte(mean=3, dispersion=0.5, poisson_share=share)
    got = jax.jit(lambda x: jax.vmap(make)(x).log_prob(2))(np.array([0.4, -0.1]))
    assert_allclose(got, [np.log(delaporte_pmf(3, 0.5, 0.4)[2]), np.nan], rtol=1e-12)


@pytest.mark.slow
def test_fit_law_recovers_the_shape_from_expected_frequencies():
    weights = np.round(1e9 * delaporte_pmf(3, 0.5, 0.4))
    found = jm.fit_law(Delaporte(mean=2, dispersion=1, poisson_share=0.3), np.arange(300), weights)
    assert found.converged
    assert "free_poisson_share" in str(found.summary())
    got = found.estimate(lambda law: [law.mean, law.dispersion, law.poisson_share])["estimate"]
    assert_allclose(got, [3, 0.5, 0.4], rtol=1e-4)
