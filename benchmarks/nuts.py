"""NUTS on a regression, by the effective samples a second of its worst parameter."""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size

import jaxmix as jm
from benchmarks.make_workloads import draw_counts
from benchmarks.timing import print_table, race
from jaxmix import distributions

COVARIATES, WARMUP, DRAWS = 4, 500, 1000
GROUPS, GROUP_SIZE = 1000, 5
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


def _regression(likelihood: Likelihood, x: np.ndarray, count: np.ndarray) -> None:
    coef = numpyro.sample("coef", dist.Normal(0, 2).expand([x.shape[1]]).to_event())
    scale = numpyro.sample("scale", dist.HalfNormal(1))
    with numpyro.plate("rows", len(count)):
        numpyro.sample("count", likelihood(x @ coef, scale), obs=count)


def _grouped(family: str, form: str, x: np.ndarray, count: np.ndarray, group: np.ndarray) -> None:
    coef = numpyro.sample("coef", dist.Normal(0, 2).expand([x.shape[1]]).to_event())
    scales = numpyro.sample("scale", dist.HalfNormal(1).expand([1 + (family == "nb2")]).to_event())
    sd, dispersion = scales[0], scales[-1]
    if form == "jaxmix":
        law = jm.Poisson(log_mean=x @ coef)
        if family == "nb2":
            law = jm.GammaPoisson(log_mean=x @ coef, dispersion=dispersion)
        by_group = jm.grouped_log_prob(law, count, group=group, num_groups=GROUPS, sd=sd)
        numpyro.factor("count", by_group.sum())
        return
    with numpyro.plate("groups", GROUPS):
        if form == "centred":
            effect = numpyro.sample("effect", dist.Normal(coef[0], sd)) - coef[0]
        else:
            effect = sd * numpyro.sample("effect", dist.Normal(0, 1))
    mean = jnp.exp(x @ coef + effect[group])
    law = dist.NegativeBinomial2(mean, 1 / dispersion) if family == "nb2" else dist.Poisson(mean)
    numpyro.sample("count", law.to_event(), obs=count)


def _rate(model: Callable[[], None], seed: int) -> tuple[float, str]:
    """Effective samples a second after compiling and warm-up, and the cost of those two."""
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
            yield _row(
                family,
                f"{rows:,}",
                {name: partial(_regression, own, x, count) for name, own in models.items()},
                seed,
            )


def _grouped_rows(seed: int) -> Iterator[list[str]]:
    group = np.repeat(np.arange(GROUPS), GROUP_SIZE)
    for family, sd in itertools.product(("nb2", "poisson"), (0.5, 1.0)):
        rng = np.random.default_rng(seed)
        x = np.column_stack([np.ones(len(group)), rng.normal(size=len(group))])
        count = draw_counts(rng, family, x @ [0.5, 0.3] + rng.normal(0, sd, GROUPS)[group])
        forms = "jaxmix", "centred", "non-centred"
        yield _row(
            family,
            str(sd),
            {form: partial(_grouped, family, form, x, count, group) for form in forms},
            seed,
        )


def _row(family: str, size: str, models: dict[str, Callable[[], None]], seed: int) -> list[str]:
    rates = {name: _rate(model, seed) for name, model in models.items()}
    ours, first_call = rates.pop("jaxmix")
    peers = ", ".join(f"{name} {rate:.0f}" for name, (rate, _) in rates.items())
    return [
        family.upper(),
        size,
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
    print_table(
        f"The same with a random intercept, for {GROUPS:,} groups of {GROUP_SIZE} rows",
        (
            "Law",
            "SD",
            "NumPyro, sampling the effects",
            "`grouped_log_prob`",
            "Compiling and warm-up",
        ),
        _grouped_rows(options.seed),
    )
