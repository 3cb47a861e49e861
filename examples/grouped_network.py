"""A network for the mean of grouped counts, trained with each group's intercept integrated out."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxmix as jm

GROUPS, SIZE = 2000, 5


class MixedNetwork(eqx.Module):
    body: eqx.nn.MLP
    log_dispersion: jax.Array
    log_sd: jax.Array


def loss(model, batch, key):
    """A batch holds whole groups: its features have the shape (groups, rows in each, 2)."""
    features, counts = batch
    log_mean = jax.vmap(model.body)(features.reshape(-1, 2))
    law = jm.GammaPoisson(log_mean=log_mean, log_dispersion=model.log_dispersion)
    group, sd = np.repeat(np.arange(len(counts)), SIZE), jnp.exp(model.log_sd)
    return -jm.grouped_log_prob(
        law, counts.ravel(), group=group, num_groups=len(counts), sd=sd
    ).mean()


rng = np.random.default_rng(0)
features = rng.normal(size=(GROUPS, SIZE, 2))
log_rate = (
    1 + np.sin(2 * features[..., 0]) + 0.3 * features[..., 1] + rng.normal(0, 0.8, (GROUPS, 1))
)
counts = rng.poisson(np.exp(log_rate) * rng.gamma(1 / 0.3, 0.3, log_rate.shape))

model_key, train_key = jax.random.split(jax.random.key(0))
body = eqx.nn.MLP(2, "scalar", width_size=32, depth=2, activation=jax.nn.tanh, key=model_key)
model, losses = jm.train(
    MixedNetwork(body, jnp.zeros(()), jnp.zeros(())),
    (features, counts),
    key=train_key,
    loss=loss,
    optimizer=optax.adam(0.01),
    batch_size=100,
    epochs=30,
)
print(f"group SD {np.exp(model.log_sd):.2f}, where the truth is 0.8")
print(f"dispersion {np.exp(model.log_dispersion):.2f}, where the truth is 0.3")
