"""NUTS over the few parameters that remain once the patients' effects are integrated out."""

import jax
import numpy as np
import numpyro
import pandas as pd
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm

import jaxmix as jm

jax.config.update("jax_enable_x64", True)

formula, trial = "seizures ~ log_baseline + treatment + (1 | patient)", jm.datasets.epilepsy()
likelihood = jm.Likelihood(formula, trial)


def negative_log_posterior(model):
    # The group factor's one entry is ± the SD, so a normal prior on it is a half-normal on the SD.
    log_prior = norm.logpdf(ravel_pytree(model)[0], scale=3).sum()
    return -likelihood(model) - log_prior


sampler = numpyro.infer.NUTS(potential_fn=negative_log_posterior, dense_mass=True)
mcmc = numpyro.infer.MCMC(sampler, num_warmup=300, num_samples=700, progress_bar=False)
mcmc.run(jax.random.key(0), init_params=likelihood.init())
posterior = mcmc.get_samples()  # a model, with the draws on each leaf's first axis

draws = pd.DataFrame(np.asarray(posterior.coef["mean"]), columns=likelihood.coef_names["mean"])
draws["patient SD"] = posterior.group_factors[0].sd[:, 0]
draws["dispersion"] = np.exp(posterior.coef["dispersion"][:, 0])

fit = jm.fit(formula, trial)
estimates = [*fit.coef, *fit.group_sd["patient"], fit.dispersion]
table = draws.quantile([0.5, 0.025, 0.975]).T.assign(maximum_likelihood=estimates)
print(table.round(3).to_string())
