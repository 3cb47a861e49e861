"""NUTS on a regression, by the effective samples a second of its worst parameter."""

import argparse
import time
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size

from benchmarks.make_workloads import draw_counts
from benchmarks.timing import print_table, race
from jaxmix import distributions

COVARIATES, WARMUP, DRAWS = 4, 500, 1000
# It takes the log mean and the scale σ, which for NB2 stands for the dispersion exp(σ²) - 1.
Likelihood = Callable[[jax.Array, jax.Array], dist.Distribution]


def _centred(log_mean: jax.Array, scale: jax.Array) -> dist.Distribution:
    return dist.Poisson(
        jnp.exp(numpyro.sample("rate", dist.Normal(log_mean - scale**2 / 2, scale)))
    )


def _non_centred(log_mean: jax.Array, scale: jax.Array) -> dist.Distribution:
    effect = numpyro.sample("effect", dist.Normal(0, 1))
    return dist.Poisson(jnp.exp(log_mean + scale * (effect - scale / 2)))


MODELS: dict[str, dict[str, Likelihood]] = {
    "nb2": {
        "jaxmix": lambda m, s: distributions.GammaPoisson(log_mean=m, dispersion=jnp.expm1(s**2)),
        "NegativeBinomial2": lambda m, s: dist.NegativeBinomial2(jnp.exp(m), 1 / jnp.expm1(s**2)),
    },
    "pln": {
        "jaxmix": lambda m, s: distributions.PoissonLogNormal(
            log_mean=m, dispersion=jnp.expm1(s**2)
        ),
        "centred": _centred,
        "non-centred": _non_centred,
    },
}


def _rate(likelihood: Likelihood, x: np.ndarray, count: np.ndarray, seed: int) -> tuple[float, str]:
    """Effective samples a second after compiling and warm-up, and the cost of those two."""

    def model() -> None:
        coef = numpyro.sample("coef", dist.Normal(0, 2).expand([x.shape[1]]).to_event())
        scale = numpyro.sample("scale", dist.HalfNormal(1))
        with numpyro.plate("rows", len(count)):
            numpyro.sample("count", likelihood(x @ coef, scale), obs=count)

    kernel = numpyro.infer.NUTS(model)

    def step(state: numpyro.infer.hmc.HMCState, _: None) -> tuple:
        state = kernel.sample(state, (), {})
        return state, jnp.append(state.z["coef"], state.z["scale"])

    advance = jax.jit(lambda state: jax.lax.scan(step, state, length=WARMUP))
    states = []

    def warm_up() -> list:
        states.append(advance(kernel.init(jax.random.key(seed), WARMUP))[0])
        return states

    (timing,) = race([warm_up], 0, 0)
    state, start, draws = states[0], time.perf_counter(), []
    for _ in range(DRAWS // WARMUP):
        state, batch = advance(state)
        draws.append(np.asarray(batch))
    seconds = time.perf_counter() - start
    return effective_sample_size(np.concatenate(draws)[None]).min() / seconds, timing.first_call


def _rows(seed: int) -> Iterator[list[str]]:
    for family, models in MODELS.items():
        for rows in (1000, 20_000):
            rng = np.random.default_rng(seed)
            x = np.column_stack([np.ones(rows), rng.normal(size=(rows, COVARIATES))])
            count = draw_counts(rng, family, x @ np.append(1, rng.normal(0, 0.3, COVARIATES)))
            rates = {name: _rate(likelihood, x, count, seed) for name, likelihood in models.items()}
            ours, first_call = rates.pop("jaxmix")
            peers = ", ".join(f"{name} {rate:.0f}" for name, (rate, _) in rates.items())
            yield [
                family.upper(),
                f"{rows:,}",
                peers,
                f"{ours:.0f} ({ours / max(rates.values())[0]:.1f}x)",
                first_call,
            ]


def run(options: argparse.Namespace) -> None:
    print_table(
        "NUTS, in effective samples a second",
        ("Law", "Rows", "NumPyro", "jaxmix", "Compiling and warm-up"),
        _rows(options.seed),
    )
