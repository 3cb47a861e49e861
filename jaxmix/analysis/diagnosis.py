"""What a user must be told of a fit, in the words of both its warnings and its summary."""

from collections.abc import Iterator

import numpy as np

from jaxmix.analysis import groups
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.inference import coefficients
from jaxmix.estimate.search.loop import Status
from jaxmix.likelihood.integrators.propagation import Propagation
from jaxmix.messages import quoted

REASONS = {
    Status.STEP_LIMIT: "the optimizer used all its steps and the likelihood was still rising",
    Status.NOT_A_MAXIMUM: "it stopped where the likelihood is flat or curves upward in some direction",
    Status.UNBOUNDED: "the SD of the groups in the zeros or the dispersion kept growing",
    Status.NOT_FINITE: "the likelihood or its derivatives stopped being finite",
    Status.INACCURATE: "the integral over the groups was not accurate enough, even on the most nodes",
}
LIMITS = {
    "mean": "the mean of some rows is 0 or infinite",
    "dispersion": "the dispersion of some rows is 0 or infinite",
    "zero": "the zero model's probability is 0 or 1 in some rows",
}


def boundary(fitted: Fitted) -> tuple[str, ...]:
    """The names of the parameters that ended on one."""
    coefs = {part: coefficients(fitted, part) for part in fitted.specification.encoders}
    infinite = tuple(
        _label(fitted, part, name)
        for part, coef in coefs.items()
        for name in coef.index[np.isinf(coef)]
    )
    return infinite + tuple(name for name, _ in groups.boundaries(fitted))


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
        Status.INACCURATE: "The groups differ too widely for it. Try `method='laplace'`.",
    }.get(estimate.status, "The data may not determine every parameter: try a simpler model.")
    parts = {group.part for group in fitted.specification.groups}
    curves_up = "dispersion" in parts or (parts and fitted.specification.family.is_inflated)
    if estimate.status is Status.UNBOUNDED:
        advice = "Some groups may have only zeros, or none. Drop those groups, or that term."
    elif estimate.integrator == Propagation.name:
        advice = "The groups may differ too widely for this integral. Try `method='laplace'`."
    elif curves_up and not estimate.nodes:
        advice = (
            "Laplace's method can break down under zero inflation, or with groups in the dispersion. "
            "Try a hurdle, fewer group terms, or the default `method` if you gave another."
        )
    return (
        f"The fit did not converge: after {estimate.steps} steps, {REASONS[estimate.status]}. {advice} "
        "Do not rely on these estimates."
    )


def require_maximum(fitted: Fitted, use: str) -> None:
    if message := failure(fitted):
        raise ValueError(f"Only a fit at its maximum can be {use}. {message}")


def undetermined(fitted: Fitted) -> list[str]:
    """A message for each reason why a coefficient has no finite estimate."""
    return [
        message for part in fitted.specification.encoders for message in _undetermined(fitted, part)
    ]


def _undetermined(fitted: Fitted, part: str) -> Iterator[str]:
    digest, coef = fitted.digest, fitted.estimate.parts[part].estimate
    labels = np.array([_label(fitted, part, name) for name in fitted.specification.names(part)])
    aliased, infinite = fitted.estimate.parts[part].basis.aliased, np.isinf(coef)
    if aliased.any():
        yield (
            f"Aliased: {quoted(labels[aliased])}. The rows that bear on such a column cannot tell it "
            "from the ones before it, so its coefficient is NaN."
        )
    # A dispersion or a share of extra zeros of exactly 0 is an ordinary result, as is a shape's bound.
    is_at_zero = fitted.specification.encoders[part].is_shared and coef[0] < 0
    if not infinite.any() or is_at_zero or part in fitted.specification.family.shapes:
        return
    message = f"The estimate of {quoted(labels[infinite])} is infinite: "
    if part == "mean" and digest.separated_rows:
        levels = (
            f" (the level {quoted(digest.separated_levels)})" if digest.separated_levels else ""
        )
        least = int(fitted.specification.family.zeros.truncates)
        message += f"it fits {digest.separated_rows} rows whose counts are all {least}{levels}."
    else:
        message += f"the likelihood is highest where {LIMITS[part]}."
    if (lost := np.isnan(coef) & ~aliased).any():
        message += f" That leaves nothing to determine {quoted(labels[lost])}, which is NaN."
    yield f"{message} The other estimates are those of that limit."


def _label(fitted: Fitted, part: str, name: str) -> str:
    if part not in ("mean", "zero") and fitted.specification.encoders[part].is_shared:
        return part
    return name if part == "mean" else f"{part}:{name}"
