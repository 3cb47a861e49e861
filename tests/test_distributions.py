import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from numpyro import infer
from numpyro.contrib.control_flow import scan
from numpyro.distributions.batch_util import vmap_over

import jaxmix as jm
import oracles
from jaxmix import distributions

KEY = jax.random.key(0)
COUNTS = np.random.default_rng(0).negative_binomial(2, 0.2, 500)
MAKERS = {
    "poisson": lambda mean: distributions.Poisson(mean=mean),
    "gamma": lambda mean: distributions.GammaPoisson(mean=mean, dispersion=0.5),
    "lognormal": lambda mean: distributions.PoissonLogNormal(mean=mean, dispersion=0.5),
    "tweedie": lambda mean: distributions.PoissonTweedie(mean=mean, dispersion=0.5, power=3),
}
ORACLES = {
    "poisson": scipy.stats.poisson.logpmf,
    "gamma": np.vectorize(lambda k, m: float(oracles.gamma_poisson_logpmf(int(k), float(m), 0.5))),
    "lognormal": np.vectorize(
        lambda k, m: float(oracles.poisson_lognormal_by_mean(int(k), float(m), 0.5))
    ),
    "tweedie": np.vectorize(
        lambda k, m: float(oracles.poisson_inverse_gaussian_logpmf(int(k), float(m), 0.5))
    ),
}
every_law = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "tweedie")) for name in MAKERS]
)


def model(make, count=None, mask=True):
    mean = numpyro.sample("mean", dist.LogNormal(0, 3))
    with numpyro.plate("rows", len(COUNTS)), numpyro.handlers.mask(mask=mask):
        numpyro.sample("count", make(mean), obs=count)


@every_law
def test_passes_through_jit_and_vmap_as_a_pytree(name):
    mean = np.array([[1.0, 2, 3], [4, 5, 6]])
    for made in (jax.jit(lambda d: d)(MAKERS[name](mean)), jax.vmap(MAKERS[name])(mean)):
        assert type(made) is type(MAKERS[name](1.0))
        assert (made.batch_shape, made.event_shape) == ((2, 3), ())
        assert_allclose(made.log_prob(2), ORACLES[name](2, mean), rtol=1e-5)
        assert_allclose(made.mean, mean, rtol=1e-6)


@every_law
@pytest.mark.slow
def test_expand_draws_independently(name):
    expanded = MAKERS[name](np.array([[50.0], [500.0]])).expand((2, 4000))
    draws = expanded.sample(KEY)
    assert expanded.support(draws).all()
    assert_allclose(draws.mean(axis=1), [50, 500], rtol=0.05)
    assert_allclose(draws.var(axis=1), expanded.variance[:, 0], rtol=0.25)


@every_law
@pytest.mark.slow
def test_predictive_and_log_likelihood(name):
    samples = {"mean": jnp.array([2.0, 20.0])}
    draws = infer.Predictive(model, samples)(KEY, MAKERS[name])["count"]
    assert_allclose(draws.mean(axis=1), [2, 20], rtol=0.15)
    got = infer.log_likelihood(model, samples, MAKERS[name], COUNTS)["count"]
    assert_allclose(got[:, :5], ORACLES[name](COUNTS[:5], np.array([[2], [20]])), rtol=1e-5)


@every_law
def test_masked_rows_may_hold_anything(name):
    mask = np.arange(len(COUNTS)) < 3
    arguments = MAKERS[name], np.where(mask, COUNTS, np.nan), mask
    density = lambda mean: infer.util.log_density(model, arguments, {}, {"mean": mean})[0]
    value, slope = jax.jit(jax.value_and_grad(density))(4.0)
    want = ORACLES[name](COUNTS[:3], 4).sum() + scipy.stats.lognorm.logpdf(4, 3)
    assert_allclose(value, want, rtol=1e-5)
    assert np.isfinite(slope)


@pytest.mark.parametrize("name", ["gamma", "lognormal"])
@pytest.mark.slow
def test_nuts_and_svi_find_the_mean(name):
    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=200, num_samples=400, progress_bar=False)
    mcmc.run(KEY, MAKERS[name], COUNTS)
    draws = mcmc.get_samples()["mean"]
    assert_allclose(draws.mean(), COUNTS.mean(), rtol=0.03)
    assert_allclose(draws.std(), np.sqrt(40 / len(COUNTS)), rtol=0.25)
    guide = infer.autoguide.AutoNormal(model)
    svi = infer.SVI(model, guide, numpyro.optim.Adam(0.02), infer.Trace_ELBO())
    result = svi.run(KEY, 1000, MAKERS[name], COUNTS, progress_bar=False)
    assert_allclose(guide.median(result.params)["mean"], COUNTS.mean(), rtol=0.06)


def test_inside_scan():
    mean, count = np.arange(1.0, 7).reshape(3, 2), np.arange(6).reshape(3, 2)

    def series():
        step = lambda _, x: (None, numpyro.sample("count", MAKERS["gamma"](x[0]), obs=x[1]))
        scan(step, None, (jnp.asarray(mean), jnp.asarray(count)))

    got = infer.util.log_density(series, (), {}, {})[0]
    assert_allclose(got, ORACLES["gamma"](count, mean).sum(), rtol=1e-5)


def test_the_other_constructors_and_parameters():
    gamma = distributions.GammaPoisson.from_shape_rate(shape=3, rate=2)
    assert isinstance(gamma, distributions.GammaPoisson)
    assert not gamma.has_rsample
    assert_allclose(
        [jnp.exp(gamma.log_prob(2)), gamma.dispersion, gamma.gamma_rate], [16 / 81, 1 / 3, 2], 1e-5
    )
    assert_allclose(
        distributions.PoissonLogNormal.from_log_rate(loc=1, scale=2).mean, np.e**3, 1e-5
    )
    assert_allclose(distributions.from_law(jm.Poisson(mean=2)).log_prob(0), -2, 1e-6)
    with pytest.raises(ValueError, match="`mean`"):
        distributions.Poisson(mean=-1)


def test_zero_models_take_a_distribution_or_a_law():
    base = distributions.GammaPoisson(mean=8, dispersion=0.5)
    made = [
        distributions.ZeroInflated(base, extra_zero_prob=0.25),
        distributions.Hurdle(base.law, zero_logit=0),
        distributions.ZeroTruncated(base=base),
    ]
    got = [jax.jit(lambda d: jnp.exp(d.log_prob(1)))(one) for one in made]
    assert_allclose(got, [0.048, 0.032 / 0.96, 0.064 / 0.96], rtol=1e-5)
    assert [bool(one.support(0)) for one in made] == [True, True, False]


@pytest.mark.slow
def test_a_plate_keeps_the_cdf():
    trace = numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace(
        lambda _: MAKERS["gamma"](8)
    )
    expanded = trace["count"]["fn"]
    assert_allclose(expanded.cdf(1), np.full(len(COUNTS), 0.104), rtol=1e-5)
    assert expanded.icdf(0.1).tolist() == [1] * len(COUNTS)


def test_numpyros_own_zero_inflation_wraps_ours():
    inflated = dist.ZeroInflatedDistribution(
        distributions.GammaPoisson(mean=8, dispersion=0.5), gate=0.25
    )
    assert_allclose(jnp.exp(inflated.log_prob(jnp.arange(2))), [0.28, 0.048], rtol=1e-5)


def test_the_arguments_are_declared_and_build_it_again():
    base = distributions.GammaPoisson(mean=8.0, dispersion=0.5)
    assert base.get_args() == pytest.approx({"mean": 8, "dispersion": 0.5})
    assert not base.arg_constraints["dispersion"](-1.0)
    for made in (
        base,
        MAKERS["tweedie"](8.0),
        distributions.Hurdle(base, zero_prob=0.2),
        distributions.Sum(base, base),
        distributions.Thinned(base, keep_prob=0.5),
        distributions.Censored(base, low=2),
        distributions.from_law(base.law),
    ):
        again = type(made)(**made.get_args())
        assert jax.tree.structure(again) == jax.tree.structure(made)
        assert_allclose(jax.tree.leaves(again), jax.tree.leaves(made), atol=1e-6)
    assert distributions.Truncated(base, low=2, high=4).support(np.arange(6)).tolist() == [
        0,
        0,
        1,
        1,
        1,
        0,
    ]


def test_vmap_over_maps_one_parameter():
    axes = vmap_over(MAKERS["gamma"](1.0), mean=0)
    made = jax.vmap(MAKERS["gamma"], out_axes=axes)(jnp.array([2.0, 8]))
    assert made.dispersion.shape == ()
    assert_allclose(jax.vmap(lambda d: d.variance, (axes,))(made), [4, 40], rtol=1e-5)
    with pytest.raises(TypeError, match="no parameter `rate`"):
        vmap_over(made, rate=0)


def test_vmap_over_maps_a_shape():
    make = lambda power: distributions.PoissonTweedie(mean=1, dispersion=1, power=power)
    made = jax.vmap(make, out_axes=vmap_over(make(2), power=0))(jnp.array([1.5, 4]))
    assert made.dispersion.shape == ()
    assert_allclose(made.power, [1.5, 4], rtol=1e-6)


def test_expand_refuses_a_shape_that_would_shrink():
    with pytest.raises(ValueError, match="Cannot broadcast"):
        MAKERS["poisson"](np.ones((2, 3))).expand((3,))


@pytest.mark.slow
def test_entropy_mode_and_kl_divergence(x64):
    mean = np.array([0.01, 3, 7.5, 20_000])
    poisson, gamma = MAKERS["poisson"](mean), MAKERS["gamma"](mean)
    assert poisson.mode.tolist() == [0, 3, 7, 20_000]
    count = np.arange(600_000)[:, None]
    of_poisson, of_gamma = (
        scipy.stats.poisson.logpmf(count, mean),
        scipy.stats.nbinom.logpmf(count, 2, 2 / (2 + mean)),
    )
    assert_allclose(gamma.entropy(), -np.sum(np.exp(of_gamma) * of_gamma, axis=0), rtol=1e-9)
    want = np.sum(np.exp(of_poisson) * (of_poisson - of_gamma), axis=0)
    assert_allclose(dist.kl_divergence(poisson, gamma), want, rtol=1e-9)
    slope = jax.grad(lambda m: dist.kl_divergence(MAKERS["poisson"](m), MAKERS["poisson"](2.0)))(
        5.0
    )
    assert_allclose(slope, np.log(2.5), rtol=1e-9)
    assert (
        dist.kl_divergence(
            MAKERS["poisson"](2.0), distributions.ZeroTruncated(MAKERS["poisson"](2.0))
        )
        == np.inf
    )


@pytest.mark.parametrize(
    ("make", "hint"),
    [
        (lambda: distributions.GammaPoisson(2.0, 1.0), "from_shape_rate"),
        (lambda: distributions.GammaPoisson(mean=2.0, concentration=1.0), "1 / concentration"),
        (lambda: distributions.Poisson(rate=2.0), "`rate` is `mean=`"),
    ],
)
def test_numpyros_spelling_is_answered_with_ours(make, hint):
    with pytest.raises(TypeError, match=hint):
        make()


@pytest.mark.slow
def test_nuts_on_a_generating_function():
    def make(mean):
        return distributions.from_pgf(lambda z, mean: (1 + mean / 2 * (1 - z)) ** -2, mean)

    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=200, num_samples=400, progress_bar=False)
    mcmc.run(KEY, make, COUNTS)
    assert_allclose(mcmc.get_samples()["mean"].mean(), COUNTS.mean(), rtol=0.03)
    assert_allclose(mcmc.get_samples()["mean"].std(), np.sqrt(40 / len(COUNTS)), rtol=0.25)
