"""An epoch of `train`, beside the loop that one would write by hand with NumPyro's distribution."""

import argparse
from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpyro.distributions import NegativeBinomial2

import jaxmix as jm
from benchmarks.timing import duration, print_table, race, versus

FEATURES, BATCH = 16, 256
ADAM = optax.adam(1e-3)


class Network(eqx.Module):
    body: eqx.nn.MLP

    def __call__(self, features: jax.Array) -> jm.GammaPoisson:
        log_mean, log_dispersion = self.body(features).reshape(2, -1)
        return jm.GammaPoisson(log_mean=log_mean, log_dispersion=log_dispersion)


@eqx.filter_jit
def _peer_step(body: eqx.nn.MLP, state: optax.OptState, x: jax.Array, counts: jax.Array) -> tuple:
    def loss(body: eqx.nn.MLP) -> jax.Array:
        log_mean, log_dispersion = jnp.split(jax.vmap(body)(x), 2, axis=1)
        law = NegativeBinomial2(jnp.exp(log_mean), jnp.exp(-log_dispersion), validate_args=False)
        return -law.log_prob(counts).sum(axis=1).mean()

    updates, state = ADAM.update(eqx.filter_grad(loss)(body), state)
    return eqx.apply_updates(body, updates), state


def _row(rows: int, outputs: int, rng: np.random.Generator) -> list[str]:
    x, counts = rng.normal(size=(rows, FEATURES)), rng.negative_binomial(2, 0.3, (rows, outputs))
    body = eqx.nn.MLP(FEATURES, 2 * outputs, 64, 2, key=(key := jax.random.key(0)))

    def by_hand() -> list:
        carry = body, ADAM.init(eqx.filter(body, eqx.is_array))
        for at in rng.permutation(rows).reshape(-1, BATCH):
            carry = _peer_step(*carry, x[at], counts[at])
        return jax.tree.leaves(carry)

    def ours() -> tuple:
        return jm.train(Network(body), (x, counts), key=key, optimizer=ADAM, epochs=1)

    peer, timing = race([by_hand, ours], 0, 2)
    times = duration(peer.warm), versus(timing.warm, peer.warm), timing.first_call
    return [f"{rows:,} x {outputs:,}", *times]


def _rows(seed: int) -> Iterator[list[str]]:
    for shape in [(2**10, 1), (2**17, 1), (2**13, 1000)]:
        yield _row(*shape, np.random.default_rng(seed))


def run(options: argparse.Namespace) -> None:
    print_table("Training", ("Counts", "By hand", "`train`", "First call"), _rows(options.seed))
