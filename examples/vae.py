"""A variational autoencoder for counts, with each row's library size as an offset, under either law."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxmix as jm

CELLS, GENES, LATENT = 2500, 60, 2


class CountVAE(eqx.Module):
    encoder: eqx.nn.MLP
    decoder: eqx.nn.MLP
    log_dispersion: jax.Array  # of each gene
    law: type = eqx.field(static=True)

    def __init__(self, law, key):
        encoder_key, decoder_key = jax.random.split(key)
        self.encoder = eqx.nn.MLP(GENES, 2 * LATENT, 64, 1, key=encoder_key)
        self.decoder = eqx.nn.MLP(LATENT, GENES, 64, 1, key=decoder_key)
        self.log_dispersion, self.law = jnp.zeros(GENES), law

    def elbo(self, counts, key):
        library_size = counts.sum()
        loc, log_scale = self.encoder(jnp.log1p(GENES * counts / library_size)).reshape(2, LATENT)
        latent = loc + jnp.exp(log_scale) * jax.random.normal(key, loc.shape)
        log_mean = jnp.log(library_size) + jax.nn.log_softmax(self.decoder(latent))
        law = self.law(log_mean=log_mean, log_dispersion=self.log_dispersion)
        divergence = (loc**2 + jnp.exp(2 * log_scale) - 1) / 2 - log_scale
        return law.log_prob(counts).sum() - divergence.sum()


def negative_elbo(model, counts, key):
    return -jax.vmap(model.elbo)(counts, jax.random.split(key, len(counts))).mean()


# Two hidden factors, library sizes around 1,000, and lognormal noise with a dispersion of 0.9.
rng = np.random.default_rng(0)
shares = np.exp(rng.normal(size=(CELLS, LATENT)) @ rng.normal(0, 0.6, (LATENT, GENES)))
mean = rng.lognormal(7, 0.5, (CELLS, 1)) * shares / shares.sum(axis=1, keepdims=True)
counts = rng.poisson(mean * rng.lognormal(-0.32, 0.8, mean.shape))

model_key, train_key = jax.random.split(jax.random.key(0))
for law in (jm.GammaPoisson, jm.PoissonLogNormal):
    model, losses = jm.train(
        CountVAE(law, model_key),
        counts[:2000],
        key=train_key,
        loss=negative_elbo,
        optimizer=optax.adam(0.01),
        batch_size=100,
        epochs=50,
        validation=counts[2000:],
    )
    dispersion = jnp.median(jnp.exp(model.log_dispersion))
    print(
        f"{law.__name__}: held-out ELBO {-losses.validation.min():.1f}, dispersion {dispersion:.2f}"
    )
