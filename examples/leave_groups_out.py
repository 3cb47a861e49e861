"""Compare two laws by how well they predict a whole new patient, with PSIS-LOO.

The patients' effects are integrated out, so each patient is one observation with a likelihood of its
own. Had the effects been sampled, LOO could only have left out one visit at a time.
"""

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import jaxmix as jm

jax.config.update("jax_enable_x64", True)

trial = jm.datasets.epilepsy()
patient, patients = pd.factorize(trial["patient"])
seizures, baseline = trial["seizures"].to_numpy(), trial["log_baseline"].to_numpy()


def model(is_overdispersed):
    coef = numpyro.sample("coef", dist.Normal(0, 3).expand([2]).to_event())
    sd = numpyro.sample("sd", dist.HalfNormal(1))
    log_mean = coef[0] + coef[1] * (baseline - baseline.mean())
    if is_overdispersed:
        dispersion = numpyro.sample("dispersion", dist.Exponential(1))
        law = jm.GammaPoisson(log_mean=log_mean, dispersion=dispersion)
    else:
        law = jm.Poisson(log_mean=log_mean)
    by_patient = jm.grouped_log_prob(law, seizures, group=patient, num_groups=len(patients), sd=sd)
    numpyro.factor("seizures", numpyro.deterministic("by_patient", by_patient).sum())


posteriors = {}
for name, is_overdispersed in {"Poisson": False, "NB2": True}.items():
    sampler = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(sampler, num_warmup=300, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0), is_overdispersed)
    draws = jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))
    log_likelihood = {"seizures": draws.pop("by_patient")}
    posteriors[name] = az.from_dict({"posterior": draws, "log_likelihood": log_likelihood})

print(az.compare(posteriors).to_string())
