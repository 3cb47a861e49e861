"""A censored likelihood: the counter stops at 12, so larger counts are known only to exceed 11."""

import jax
import jax.numpy as jnp
import optax

import jaxmix as jm

LIMIT = 12
truth = jm.PoissonLogNormal(mean=8, dispersion=0.8)
recorded = jnp.minimum(truth.sample(jax.random.key(0), (5000,)), LIMIT)


def naive(law):
    return -law.log_prob(recorded).mean()


def censored(law):
    return -jnp.where(recorded < LIMIT, law.log_prob(recorded), law.log_sf(LIMIT - 1)).mean()


def minimize(loss, law, steps=400):
    optimizer = optax.adam(0.05)

    def step(carry, _):
        law, state = carry
        updates, state = optimizer.update(jax.grad(loss)(law), state)
        return (optax.apply_updates(law, updates), state), None

    (law, _), _ = jax.lax.scan(step, (law, optimizer.init(law)), length=steps)
    return law


start = jm.PoissonLogNormal(mean=1, dispersion=1)
laws = {"truth": truth, "naive": minimize(naive, start), "censored": minimize(censored, start)}
print(f"{jnp.mean(recorded == LIMIT):.0%} of the counts are at the limit.")
for name, law in laws.items():
    print(
        f"{name:>8}: mean {law.mean:.2f}, dispersion {law.dispersion:.2f}, q99 {law.icdf(0.99):.0f}"
    )
