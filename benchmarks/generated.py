"""Laws that are known only by their generating function, beside closed forms and gamlss."""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions
import pandas as pd

import jaxmix as jm
from benchmarks.fits import output
from benchmarks.timing import duration, print_table, race, versus

POISSON_SHARE = 0.3
GAMLSS = """
suppressMessages(library(gamlss)); d <- read.csv("{}")
seconds <- system.time(fit <- gamlss(y ~ x, family = DEL, data = d, n.cyc = 100, trace = FALSE))
cat(seconds[["elapsed"]], logLik(fit))
"""


class Delaporte(jm.PoissonMixture):
    """W is a constant plus a gamma."""

    shapes: ClassVar = {"poisson_share": jm.Shape(start=0.5, low=0, high=1)}

    @staticmethod
    def log_pgf_kernel(
        z: jax.Array, mean: jm.Positive, dispersion: jm.Positive, poisson_share: jax.Array
    ) -> jax.Array:
        gap, rest = mean.value * (1 - z), 1 - poisson_share
        of_gamma = jnp.log1p(dispersion.value / rest * gap) * rest**2 / dispersion.value
        return -poisson_share * gap - of_gamma


def _neyman_a(z: jax.Array, clusters: jax.Array, size: jax.Array) -> jax.Array:
    return clusters * jnp.expm1(size * (z - 1))


def _ours(first: jax.Array, second: jax.Array, count: jax.Array) -> jax.Array:
    return jm.from_pgf(_neyman_a, first, second, log=True).log_prob(count).sum()


def _peer(first: jax.Array, second: jax.Array, count: jax.Array) -> jax.Array:
    law = numpyro.distributions.NegativeBinomial2(first, second, validate_args=False)
    return law.log_prob(count).sum()


def _kernel_rows(seed: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(seed)
    small = rng.poisson(5, 10**5)
    cases = {
        "1e6 counts up to 1,000, one law": (20.0, rng.integers(0, 1001, 10**6)),
        "1e5 counts near 5, a law each": (rng.uniform(1, 3, 10**5), small),
        "the same, and one count of 2,000": (rng.uniform(1, 3, 10**5), np.append(small[1:], 2000)),
    }
    for name, (first, count) in cases.items():
        for bits in (32, 64):
            with jax.enable_x64(bits == 64):
                arrays = [jnp.asarray(x) for x in (first, 2.5, count)]
                functions = [jax.jit(jax.value_and_grad(f, (0, 1))) for f in (_peer, _ours)]
                peer, ours = race([functools.partial(f, *arrays) for f in functions])
            yield [
                name,
                str(bits),
                duration(peer.warm),
                versus(ours.warm, peer.warm),
                ours.first_call,
            ]


def _regression_row(options: argparse.Namespace) -> list[str]:
    rng, rows = np.random.default_rng(options.seed), 10**4
    x = rng.normal(size=rows)
    multiplier = POISSON_SHARE + (1 - POISSON_SHARE) * rng.gamma(1, 1, rows)
    data = pd.DataFrame({"y": rng.poisson(np.exp(1.5 + 0.3 * x) * multiplier), "x": x})
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "delaporte.csv", index=False)
        seconds, loglik = map(
            float,
            output(
                options.rscript, "-e", GAMLSS.format(path).replace("\n", ";").strip(";")
            ).split()[-2:],
        )
    fit = functools.partial(jm.fit, "y ~ x", data, family=Delaporte)
    (ours,) = race([fit], 0, 3)
    return [
        duration(seconds),
        versus(ours.warm, seconds),
        ours.first_call,
        f"{fit().loglik - loglik:+.3f}",
    ]


def run(options: argparse.Namespace) -> None:
    header = "Counts", "Bits", "NumPyro NB", "Neyman's type A", "First call"
    print_table("From a generating function", header, _kernel_rows(options.seed))
    header = "gamlss", "Warm", "First call", "Log-likelihood, less the peer's"
    print_table("A Delaporte regression", header, [_regression_row(options)])
