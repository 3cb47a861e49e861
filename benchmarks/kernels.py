"""The summed log-likelihood under `jit`, beside NumPyro's negative binomial."""

import argparse
import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions

import jaxmix as jm
from benchmarks.timing import duration, print_table, race, versus
from jaxmix import distributions

# The shape of the counts, that of the dispersion, and whether gradients are taken.
CASES = {
    "1e6, with gradients": ((10**6,), (), True),
    "1e6, value alone": ((10**6,), (), False),
    "1e6, dispersion per row": ((10**6,), (10**6,), True),
    "1,000": ((1000,), (), True),
    "100": ((100,), (), True),
    "512 x 20,000, dispersion per column": ((512, 20_000), (20_000,), True),
}


def _through(law: Callable) -> Callable:
    return lambda count, **parameters: law(**parameters).log_prob(count)


INTERFACES = {
    "function": (jm.gamma_poisson_logpmf, jm.poisson_lognormal_logpmf),
    "Equinox law": (_through(jm.GammaPoisson), _through(jm.PoissonLogNormal)),
    "NumPyro": (_through(distributions.GammaPoisson), _through(distributions.PoissonLogNormal)),
}


def _peer(count: jax.Array, log_mean: jax.Array, log_dispersion: jax.Array) -> jax.Array:
    law = numpyro.distributions.NegativeBinomial2
    return law(jnp.exp(log_mean), jnp.exp(-log_dispersion), validate_args=False).log_prob(count)


def contenders(
    shape: tuple, dispersion_shape: tuple, with_gradients: bool, interface: str, seed: int
) -> tuple[list[Callable], list[jax.Array]]:
    """NumPyro's function and our two, and the arrays that they take."""
    rng = np.random.default_rng(seed)
    log_mean, log_dispersion = rng.normal(1, 1, shape), rng.normal(-0.7, 0.5, dispersion_shape)
    count = rng.poisson(rng.gamma(np.exp(-log_dispersion), np.exp(log_mean + log_dispersion)))

    def compiled(logpmf: Callable) -> Callable:
        def total(log_mean: jax.Array, log_dispersion: jax.Array, count: jax.Array) -> jax.Array:
            return logpmf(count, log_mean=log_mean, log_dispersion=log_dispersion).sum()

        return jax.jit(jax.value_and_grad(total, (0, 1)) if with_gradients else total)

    arrays = [jnp.asarray(array) for array in (log_mean, log_dispersion, count)]
    return [compiled(logpmf) for logpmf in (_peer, *INTERFACES[interface])], arrays


def _row(case: str, interface: str, bits: int, seed: int) -> list[str]:
    with jax.enable_x64(bits == 64):
        functions, arrays = contenders(*CASES[case], interface, seed)
        timings = race([functools.partial(function, *arrays) for function in functions])
        scratch = [
            f.lower(*arrays).compile().memory_analysis().temp_size_in_bytes for f in functions
        ]
    peer, *ours = timings
    return [
        *(case, interface, str(bits), duration(peer.warm)),
        *(versus(timing.warm, peer.warm) for timing in ours),
        " / ".join(f"{timing.first:.1f}" for timing in timings),
        " / ".join(f"{size / arrays[0].size:.0f}" for size in scratch),
    ]


def _rows(seed: int) -> Iterator[list[str]]:
    for case in CASES:
        for bits in (32,) if "column" in case else (32, 64):
            yield _row(case, "function", bits, seed)
    for interface in list(INTERFACES)[1:]:
        for case in ("1e6, with gradients", "1,000"):
            yield _row(case, interface, 32, seed)


def run(options: argparse.Namespace) -> None:
    header = (
        "Counts",
        "Through",
        "Bits",
        "NumPyro NB",
        "NB2",
        "PLN",
        "First call, s",
        "Bytes a count",
    )
    print_table("Log-likelihoods", header, _rows(options.seed))
