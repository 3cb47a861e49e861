"""Fit both laws to the grouse tick counts, and see where they disagree."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxmix as jm

ticks = jm.datasets.grouse_ticks()
fits = {
    "NB2": jm.fit("ticks ~ year + altitude", ticks, family="nb2"),
    "PLN": jm.fit("ticks ~ year + altitude", ticks, family="pln"),
}
for fit in fits.values():
    print(fit.summary(), end="\n\n\n")

# Each chick has a law of its own, so the data are set against the average over chicks.
laws = {name: fit.law() for name, fit in fits.items()}
y = ticks["ticks"].to_numpy()
table = pd.DataFrame(
    {"Observed": np.mean([y == 0, y, y * (y - 1), y * (y - 1) * (y - 2)], axis=1)},
    index=["P(Y = 0)", "E[Y]", "E[Y(Y-1)]", "E[Y(Y-1)(Y-2)]"],
)
for name, law in laws.items():
    table[name] = np.mean([np.exp(law.log_prob(0)), *jm.factorial_moments(law, 3)[1:]], axis=1)
print("Zeros and factorial moments, averaged over the chicks\n")
print(table.to_string(float_format=lambda x: f"{x:,.3f}" if x < 10 else f"{x:,.0f}"))

edges = np.array([0, 1, 2, 3, 4, 6, 9, 13, 20, 30, 50])
labels = [str(a) if b == a + 1 else f"{a}–{b - 1}" for a, b in pairwise(edges)]
labels.append(f"{edges[-1]}+")
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.bar(labels, np.histogram(y, [*edges, np.inf])[0], color="0.85", label="Observed")
for (name, law), marker in zip(laws.items(), "os", strict=True):
    chicks = np.exp(law.log_prob(np.arange(edges[-1])[:, None])).sum(axis=1)
    expected = [*np.add.reduceat(chicks, edges[:-1]), len(y) - chicks.sum()]
    axes.plot(labels, expected, marker=marker, label=f"{name} (AIC {fits[name].aic:.0f})")
axes.set(xlabel="Ticks on a chick", ylabel="Chicks", title="Observed and fitted frequencies")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig("quickstart.png", dpi=150)
print("\nSaved the plot to quickstart.png")
