"""Fit a hierarchical model under both laws in NumPyro, and compare them by PSIS-LOO.

The Poisson-lognormal's effect for each row is integrated out. Had it been sampled, leaving a row out
would change its own effect's posterior too much for importance sampling, and LOO would be invalid.
"""

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import jaxmix as jm
from jaxmix.distributions import GammaPoisson, PoissonLogNormal

# The same trouble arises for a location's effect if it has very few chicks, so those are left out.
ticks = jm.datasets.grouse_ticks().groupby("location").filter(lambda chicks: len(chicks) >= 6)
location, locations = pd.factorize(ticks["location"])
x = np.column_stack([ticks["year"] == "1996", ticks["year"] == "1997", ticks["altitude"] / 100])


def model(law):
    intercept = numpyro.sample("intercept", dist.Normal(0, 3))
    slopes = numpyro.sample("slopes", dist.Normal(0, 3).expand([3]).to_event())
    dispersion = numpyro.sample("dispersion", dist.Exponential(1))
    location_sd = numpyro.sample("location_sd", dist.HalfNormal(1))
    with numpyro.plate("locations", len(locations)):
        effect = numpyro.sample("effect", dist.Normal(0, 1))
    with numpyro.plate("chicks", len(ticks)):
        log_mean = intercept + x @ slopes + location_sd * effect[location]
        counts = law(log_mean=log_mean, dispersion=dispersion)
        numpyro.sample("ticks", counts, obs=ticks["ticks"].to_numpy())


posteriors = {}
for name, law in {"NB2": GammaPoisson, "PLN": PoissonLogNormal}.items():
    sampler = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(sampler, num_warmup=500, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0), law)
    posteriors[name] = az.from_numpyro(mcmc, log_likelihood=True)
    draws = mcmc.get_samples()
    dispersion, location_sd = draws["dispersion"].mean(), draws["location_sd"].mean()
    print(f"{name}: dispersion {dispersion:.2f}, location SD {location_sd:.2f}")

print(az.compare(posteriors).to_string())
