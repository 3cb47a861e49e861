"""A network with a head for the mean and one for the dispersion, against a linear model."""

import equinox as eqx
import jax
import numpy as np
import optax

import jaxmix as jm


class CountNetwork(eqx.Module):
    body: eqx.nn.MLP

    def __call__(self, features):
        log_mean, log_dispersion = self.body(features)
        return jm.GammaPoisson(log_mean=log_mean, log_dispersion=log_dispersion)


rng = np.random.default_rng(0)
a, b, c = features = rng.normal(size=(3, 12_000))
dispersion = np.exp(-1.5 + c)
counts = rng.poisson(
    np.exp(1.5 + np.sin(2 * a) + 0.3 * a * b) * rng.gamma(1 / dispersion, dispersion)
)
train, validation, test = (
    (features.T[rows], counts[rows]) for rows in np.split(np.arange(12_000), [8000, 10_000])
)

model_key, train_key = jax.random.split(jax.random.key(0))
network = CountNetwork(
    eqx.nn.MLP(3, 2, width_size=32, depth=2, activation=jax.nn.tanh, key=model_key)
)
network, losses = jm.train(
    network, train, key=train_key, optimizer=optax.adam(0.01), epochs=100, validation=validation
)


def table(features, counts):
    return dict(zip("abc", features.T, strict=True), y=counts)


linear = jm.fit("y ~ a + b + c", table(*train), dispersion_formula="~ a + b + c")
print(f"Stopped after {len(losses)} epochs. Log-likelihood of a test row:")
print(f"linear {linear.law(table(*test)).log_prob(test[1]).mean():.3f}")
print(f"network {jax.vmap(network)(test[0]).log_prob(test[1]).mean():.3f}")
