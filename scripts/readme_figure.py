"""Draw the README's picture."""

from pathlib import Path

import jaxmix as jm

laws = (law(mean=8, dispersion=1) for law in (jm.GammaPoisson, jm.PoissonLogNormal))
figure = jm.plot.laws(*laws, names=["negative binomial", "Poisson-lognormal"])
figure.savefig(Path(__file__).parents[1] / "docs" / "two-laws.png", dpi=110)
