"""Raw moments, beside SciPy's closed form for the negative binomial."""

import argparse
import functools
from collections.abc import Iterator

import jax
import numpy as np
import scipy.stats

import jaxmix as jm
from benchmarks.timing import duration, print_table, race


def _rows() -> Iterator[list[str]]:
    for laws in (1, 10_000):
        mean = np.linspace(8, 16, laws)
        gamma, lognormal = (
            law(mean=mean, dispersion=0.5) for law in (jm.GammaPoisson, jm.PoissonLogNormal)
        )
        sources = {
            ("NB2", 4): gamma,
            ("NB2", 30): gamma,
            ("PLN", 12): lognormal,
            ("a thinned NB2, as a function", 6): lambda z, law=gamma: law.pgf((1 + z) / 2),
        }
        for (name, order), source in sources.items():
            calls = [functools.partial(jm.raw_moments, source, order)]
            if (name, order) == ("NB2", 4):
                calls.append(functools.partial(scipy.stats.nbinom.moment, order, 2, 2 / (2 + mean)))
            ours, *peer = race(calls, seconds=0.3)
            theirs = duration(peer[0].warm) if peer else ""
            yield [name, f"{laws:,}", str(order), ours.first_call, duration(ours.warm), theirs]


def run(options: argparse.Namespace) -> None:
    with jax.enable_x64(True):
        print_table("Moments", ("Of", "Laws", "Order", "First call", "Warm", "SciPy"), _rows())
