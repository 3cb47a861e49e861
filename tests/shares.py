"""Work that hosts can share. As a script it is one of two hosts: shares.py ADDRESS FOLDER HOST."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import jaxmix as jm


def loss(coef, batch, key):
    x, count = batch
    law = jm.GammaPoisson(log_mean=coef[0] + coef[1] * x, log_dispersion=coef[2])
    return -law.log_prob(count).mean()


def fit_and_train(mesh, share=slice(None)):
    """`share` picks this host's responses for `fit_many`, and its rows for `train`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    counts = pd.DataFrame(rng.negative_binomial(2, 0.2, (50, 45))).add_prefix("gene ")
    many = jm.fit_many("~ x", {"x": x}, counts.iloc[:, share], mesh=mesh)
    rows = x[share], counts["gene 0"].to_numpy()[share]
    coef, losses = jm.train(
        jnp.zeros(3),
        rows,
        key=jax.random.key(0),
        loss=loss,
        optimizer=optax.adam(0.1),
        batch_size=10,
        epochs=3,
        validation=rows,
        mesh=mesh,
    )
    return many.coef.join(many.test("x")), np.concatenate([coef, losses, losses.validation])


if __name__ == "__main__":
    address, folder, host = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(address, 2, host, coordinator_bind_address=address)
    share = slice(19, None) if host else slice(19)
    pd.to_pickle(fit_and_train(jax.make_mesh((4,), ("all",)), share), folder / str(host))
