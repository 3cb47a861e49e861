"""Fitting a count regression from a formula."""

from typing import Any

import jax
import optax

from jaxmix.analysis import diagnosis
from jaxmix.analysis.fitted import Fitted
from jaxmix.api.result import Fit
from jaxmix.estimate.estimator import estimate
from jaxmix.exceptions import ConvergenceWarning, DataWarning, warn
from jaxmix.formula.specification import specify
from jaxmix.model.families import find_family


def fit(
    formula: str,
    data: Any,
    *,
    family: str = "nb2",
    freq_weights: str | None = None,
    optimizer: optax.GradientTransformation | None = None,
) -> Fit:
    """Fit `log mean = Xβ + offset` by maximum likelihood, in float64 whatever JAX's setting.

    Args:
        formula: Such as `"y ~ x * a + offset(log(e))"`. It is run as Python, so it must be trusted.
        data: A pandas, Polars or Arrow table, or a dict of arrays.
        family: `"poisson"`, `"nb2"` or `"pln"`.
        freq_weights: A column of whole numbers: how many times each row stands.
        optimizer: Any Optax optimizer, in place of Newton's method.
    """
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(
            f"`optimizer` must be one of Optax's, such as `optax.adam(0.05)`, not {optimizer!r}."
        )
    specification, design, labels = specify(formula, data, find_family(family), freq_weights)
    with jax.enable_x64(True):
        fitted = Fitted(
            specification, design, labels, estimate(specification.family, design, optimizer)
        )
    for message in diagnosis.undetermined(fitted):
        warn(message, DataWarning)
    if failure := diagnosis.failure(fitted):
        warn(failure, ConvergenceWarning)
    return Fit(fitted)
