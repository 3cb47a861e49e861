"""A whole analysis of the grouse tick counts: fit both laws, check them, compare them, and plot."""

import jax
import pandas as pd

import jaxmix as jm

ticks = jm.datasets.grouse_ticks()
formula = "ticks ~ year + altitude + (1 | location/brood)"
fits = {"NB2": jm.fit(formula, ticks, family="nb2"), "PLN": jm.fit(formula, ticks, family="pln")}

for name, fit in fits.items():
    report = fit.check()
    print(fit.summary(), report, sep="\n\n", end="\n\n\n")
    report.plot().savefig(f"check_{name}.png", dpi=150)

comparison = jm.compare(*fits.values())
print(comparison, end="\n\n")
comparison.plot().savefig("comparison.png", dpi=150)

# Each chick has a law of its own, so these are averages over the chicks.
moments = {name: jm.factorial_moments(fit.law(), 3).mean(axis=1) for name, fit in fits.items()}
table = pd.DataFrame(jax.device_get(moments)).rename_axis("Factorial moment")
print(table.to_string(float_format="{:,.1f}".format))
print("\nSaved check_NB2.png, check_PLN.png and comparison.png")
