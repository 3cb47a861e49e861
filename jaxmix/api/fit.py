"""Fitting a count regression from a formula."""

from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxmix.analysis import diagnosis
from jaxmix.analysis.fitted import Fitted
from jaxmix.api.arguments import choose_integration, read_model
from jaxmix.api.result import Fit
from jaxmix.api.settings import computing
from jaxmix.devices import as_line
from jaxmix.estimate.estimator import estimate
from jaxmix.formula.rows import Weights
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.messages import ConvergenceWarning, DataWarning, warn
from jaxmix.optimizers import Optimizer, as_transformation


def fit(
    formula: str,
    data: Any,
    *,
    family: str | type[PoissonMixture] = "nb2",
    dispersion_formula: str | None = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    truncated: bool = False,
    weights: str | None = None,
    freq_weights: str | None = None,
    reml: bool = False,
    method: str = "auto",
    optimizer: Optimizer | None = None,
    mesh: Mesh | None = None,
) -> Fit:
    """Fit `log mean = Xβ + offset + group effects` by maximum likelihood, always in float64.

    Args:
        formula: Such as `"y ~ x * a + offset(log(e)) + (1 + x | g)"`. It is run as Python, so it
            must be trusted.
        data: A pandas, Polars or Arrow table, or a dict of arrays.
        family: `"poisson"`, `"nb2"`, `"nb1"`, `"pln"`, `"pig"`, `"poisson_tweedie"`, or a subclass of
            `PoissonMixture`.
        dispersion_formula: Such as `"~ a"` or `"~ (1 | g)"`, for the log dispersion.
        zero_inflation: Such as `"~ 1"` or `"~ x + (1 | g)"`, for the logit of an extra zero.
        hurdle: Such as `"~ x"`, for the logit of any zero. The other counts are zero-truncated.
        truncated: Whether zeros could not have been observed.
        weights: A column of numbers, 0 or more, that multiply each row's log-likelihood.
        freq_weights: A column of whole numbers: how many times each row stands.
        reml: Whether to estimate the variances with the mean's coefficients integrated out.
        method: How group effects are integrated out: `"laplace"`; `"quadrature"`, for nested groupings
            with up to three effects in all; or `"auto"`, which keeps Laplace's method only where a
            better integral would move no estimate by a tenth of its standard error.
        optimizer: An Optax optimizer, in place of Newton's method.
        mesh: Devices of this host, which then divide the rows among them.
    """
    if (mesh := as_line(mesh)) is not None and mesh.is_multi_process:
        raise ValueError("`fit` runs on the devices of one host. Give it `mesh.local_mesh`.")
    optimizer = as_transformation(optimizer)
    if not isinstance(reml, bool | np.bool_):
        raise TypeError(f"`reml` must be True or False, not {reml!r}.")
    options = dispersion_formula, zero_inflation, hurdle, truncated, Weights(freq_weights, weights)
    with computing():
        specification, design, source = read_model(formula, data, family, *options)
        found = estimate(
            specification.family,
            design,
            integration=choose_integration(method, design),
            optimizer=optimizer,
            mesh=mesh,
            is_restricted=bool(reml),
        )
    fitted = Fitted.of(specification, design, source, found)
    for message in diagnosis.undetermined(fitted):
        warn(message, DataWarning)
    if failure := diagnosis.failure(fitted):
        warn(failure, ConvergenceWarning)
    return Fit(fitted)
