"""What a user must be told of a fit, in the words of both its warnings and its summary."""

import numpy as np

from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.inference import coefficients
from jaxmix.estimate.loop import Status
from jaxmix.exceptions import quoted


def boundary(fitted: Fitted) -> tuple[str, ...]:
    """The names of the parameters that ended on one."""
    coef = coefficients(fitted, "mean")
    infinite = tuple(coef.index[np.isinf(coef)])
    return infinite + (("dispersion",) if fitted.estimate.dispersion_is_zero else ())


def failure(fitted: Fitted) -> str | None:
    """Why the fit did not converge, if it did not."""
    estimate = fitted.estimate
    if estimate.status is Status.CONVERGED:
        return None
    advice = {
        Status.STEP_LIMIT: f"About {estimate.shortfall:.2g} is left to gain. If you gave an "
        "`optimizer`, change its learning rate or leave it out.",
        Status.NOT_FINITE: "Check that any offset is on the log scale, as in `offset(log(e))`, and "
        "if you gave an `optimizer`, lower its learning rate.",
    }.get(estimate.status, "The data may not determine every parameter: try a simpler model.")
    return (
        f"The fit did not converge: after {estimate.steps} steps, {estimate.status.value}. {advice} "
        "Do not rely on these estimates."
    )


def undetermined(fitted: Fitted) -> list[str]:
    """A message for each reason why a coefficient has no finite estimate."""
    identified, coef = fitted.estimate.identified["mean"], coefficients(fitted, "mean")
    messages = []
    if identified.whole.aliased.any():
        messages.append(
            f"Aliased: {quoted(coef.index[identified.whole.aliased])}. The data cannot tell such a "
            "column from the ones before it, so its coefficient is NaN."
        )
    if identified.separated.any():
        message = (
            f"The estimate of {quoted(coef.index[np.isinf(coef)])} is infinite: it fits "
            f"{identified.separated.sum()} rows whose counts are all 0{_levels(fitted)}. The other "
            "estimates are those of the other rows."
        )
        if (lost := coef.isna() & ~identified.whole.aliased).any():
            message += f" Those rows alone held {quoted(coef.index[lost])}, which is NaN."
        messages.append(message)
    return messages


def _levels(fitted: Fitted) -> str:
    """The levels whose rows are all separated. A reference level has no coefficient to name it."""
    separated = fitted.estimate.identified["mean"].separated
    found = [
        f"{name} = {level}"
        for name, labels in fitted.labels.items()
        for level in sorted(
            set(labels[separated]) - set(labels[~separated & (fitted.design.weight > 0)])
        )
    ]
    return f" (the level {quoted(found)})" if found else ""
