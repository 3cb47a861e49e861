"""Tails, quantiles and samplers in float64, beside SciPy and NumPyro under `jit`."""

import argparse
import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.stats

import jaxmix as jm
from benchmarks.timing import duration, print_table, race, versus

DISPERSION = 0.47
SIZES = [(100, 3), (10**6, 3), (10**6, 150)]  # how many values, and their typical mean
SCIPY_NAMES = {"log_cdf": "cdf", "icdf": "ppf", "sample": "rvs"}


def _scipy(name: str, method: str, mean: np.ndarray, x: np.ndarray) -> Callable:
    law = scipy.stats.poisson if name == "Poisson" else scipy.stats.nbinom
    shapes = (mean,) if name == "Poisson" else (1 / DISPERSION, 1 / (1 + mean * DISPERSION))
    if method == "sample":
        return functools.partial(law.rvs, *shapes, random_state=np.random.default_rng(0))
    return functools.partial(getattr(law, SCIPY_NAMES[method]), x, *shapes)


def _numpyro(name: str, method: str, mean: jax.Array, x: jax.Array) -> jax.Array:
    law = dist.Poisson(mean) if name == "Poisson" else dist.NegativeBinomial2(mean, 1 / DISPERSION)
    return law.sample(x) if method == "sample" else law.cdf(x)


def _row(name: str, law: jm.CountLaw, method: str, typical: int, seed: int) -> list[str]:
    key, mean = jax.random.key(seed), law.mean
    x = {"log_cdf": law.sample(key), "icdf": jax.random.uniform(key, mean.shape), "sample": key}[
        method
    ]
    calls = {"jaxmix": functools.partial(jax.jit(lambda law, x: getattr(law, method)(x)), law, x)}
    if name in ("Poisson", "NB2"):
        calls["SciPy"] = _scipy(
            name, method, np.asarray(mean), None if method == "sample" else np.asarray(x)
        )
        if method != "icdf":
            calls["NumPyro"] = functools.partial(
                jax.jit(functools.partial(_numpyro, name, method)), mean, x
            )
    timings = dict(zip(calls, race(list(calls.values()), seconds=0.5, rounds=3), strict=True))
    ours = timings.pop("jaxmix")
    peers = [
        duration(timings[peer].warm) if peer in timings else "" for peer in ("SciPy", "NumPyro")
    ]
    warm = (
        versus(ours.warm, min(t.warm for t in timings.values())) if timings else duration(ours.warm)
    )
    return [f"`{method}`", name, f"{mean.size:,}", str(typical), *peers, warm, ours.first_call]


def _rows(seed: int) -> Iterator[list[str]]:
    for method in SCIPY_NAMES:
        for size, typical in SIZES:
            mean = jnp.asarray(np.random.default_rng(seed).lognormal(np.log(typical), 1, size))
            laws = {
                "Poisson": jm.Poisson(mean=mean),
                "NB2": jm.GammaPoisson(mean=mean, dispersion=DISPERSION),
            }
            if typical == 3:
                laws["PLN"] = jm.PoissonLogNormal(mean=mean, dispersion=DISPERSION)
            for name, law in laws.items():
                yield _row(name, law, method, typical, seed)


def run(options: argparse.Namespace) -> None:
    header = "Method", "Law", "Values", "Mean", "SciPy", "NumPyro", "jaxmix", "First call"
    with jax.enable_x64(True):
        print_table("Tails, quantiles and samplers", header, _rows(options.seed))
