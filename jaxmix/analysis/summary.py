"""The summary of a fit."""

import math

import numpy as np

from jaxmix.analysis import diagnosis, groups, inference
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.report import Report, Table, number, p_value
from jaxmix.laws.poisson_lognormal import PoissonLogNormal
from jaxmix.likelihood.integrators.quadrature import Quadrature
from jaxmix.model.families import Zeros

FORMULAS = {"mean": "Formula", "dispersion": "Dispersion formula", "zero": "Zero formula"}
KINDS = {"sd": "SD", "corr": "correlation"}
HEADER = ("Estimate", "SE", "z", "p", "2.5 %", "97.5 %")


def summarize(fitted: Fitted) -> Report:
    failure = diagnosis.failure(fitted)
    title = f"{fitted.specification.family.title} regression"
    zeros = fitted.specification.family.zeros
    heading = "Log mean" if zeros is Zeros.PLAIN else "Log mean of the base law"
    blocks = [
        _overview(fitted),
        _coefficients(fitted, "mean", heading),
        *_groups(fitted),
        *_dispersion(fitted),
        *_shapes(fitted),
        *_zeros(fitted),
    ]
    blocks += diagnosis.undetermined(fitted)
    if failure:
        return Report.of(f"{title}: NOT CONVERGED", [failure, *blocks])
    return Report.of(title, blocks)


def _overview(fitted: Fitted) -> Table:
    specification, rows = fitted.specification, fitted.digest.used_rows
    observations, variance = f"{fitted.nobs:,}", specification.family.variance_function
    if specification.family.zeros is not Zeros.PLAIN:
        variance += ", in the base law"
    if rows != fitted.nobs:
        observations += f", in {rows:,} weighted rows"
    if specification.weighting.weights:
        observations += f", with the weights {specification.weighting.weights}"
    if specification.left_out:
        observations += f" ({specification.left_out:,} more left out for missing values)"
    lines = {
        **{FORMULAS[part]: formula for part, formula in specification.formulas.items()},
        "Variance": variance,
        "Observations": observations,
        **_integration(fitted),
        "REML log-likelihood"
        if fitted.estimate.is_restricted
        else "Log-likelihood": f"{fitted.estimate.loglik:.3f}, with {fitted.parameters} parameters",
        "AIC, BIC": f"{fitted.aic:.2f}, {fitted.bic:.2f}",
        "Converged": "NO" if diagnosis.failure(fitted) else "yes",
    }
    return Table((), list(lines.items()))


def _integration(fitted: Fitted) -> dict[str, str]:
    encoders, estimate = fitted.specification.groups, fitted.estimate
    if not encoders:
        return {}
    each = " for each effect" if sum(len(x.effect_names) for x in encoders) > 1 else ""
    method = estimate.integrator if estimate.nodes else "Laplace approximation"
    if method == Quadrature.name:
        method += f", {estimate.nodes} nodes{each}"
    levels = ", ".join(dict.fromkeys(f"{len(x.levels):,} of {x.factor_name}" for x in encoders))
    lines = {"Groups": levels, "Integration": method}
    if estimate.error:
        loglik, shift = (
            f"{x:.1g}" if x < 1 else f"{x:.0f}" for x in np.maximum(estimate.error, 1e-9)
        )
        lines["Its error"] = (
            f"about {loglik} in the log-likelihood, and {shift} SE in the estimates"
        )
    return lines


def _groups(fitted: Fitted) -> list[str | Table]:
    blocks: list[str | Table] = []
    intervals = inference.variance_intervals(fitted, 0.95)
    rows = [
        (
            f"{spread.grouping}: {KINDS[spread.kind]} of {' and '.join(spread.effects)}",
            *map(number, intervals.loc[spread.name]),
        )
        for spread in groups.spreads(fitted)
    ]
    if rows:
        blocks.append(Table(("Group effects", HEADER[0], *HEADER[-2:]), rows))
    if name := fitted.specification.row_effect:
        blocks.append(
            f"`{name}` has one row in each level, and a Poisson with such an intercept is the "
            "Poisson-lognormal. So this is the `family='pln'` fit, and that term's SD is its scale σ."
        )
    return blocks + [meaning for _, meaning in groups.boundaries(fitted)]


def _coefficients(fitted: Fitted, part: str, heading: str) -> Table:
    formats = number, number, "{:.2f}".format, p_value, number, number
    rows = [
        [
            name,
            *("-" if math.isnan(x) else show(x) for show, x in zip(formats, values, strict=True)),
        ]
        for name, *values in inference.coefficient_table(fitted, part).itertuples()
    ]
    return Table((heading, *HEADER), rows)


def _dispersion(fitted: Fitted) -> list[str | Table]:
    if "dispersion" not in fitted.estimate.parts:
        return []
    dispersion = inference.dispersion(fitted)
    if dispersion is None and not _vanishes(fitted, "dispersion"):
        return [_coefficients(fitted, "dispersion", "Log dispersion")]
    if not dispersion:
        return [
            "Dispersion 0, on the boundary: the counts vary no more than a Poisson allows, so the "
            "law is the Poisson."
        ]
    values = inference.variance_intervals(fitted, 0.95).loc["dispersion"]
    rows, notes = [("Dispersion", *map(number, values))], []
    if fitted.specification.family.mixture is PoissonLogNormal:
        rows.append(("Scale σ (SD of a row's log rate)", *map(number, np.sqrt(np.log1p(values)))))
        if (intercept := inference.coefficients(fitted, "mean").get("Intercept")) is not None:
            notes.append(
                "The coefficients give the mean. For the median rate, which lme4 and glmmTMB report "
                f"with (1 | obs), the intercept is {number(intercept - math.log1p(dispersion) / 2)}."
            )
    return [Table(("", HEADER[0], *HEADER[-2:]), rows), *notes]


def _zeros(fitted: Fitted) -> list[str | Table]:
    if "zero" not in fitted.estimate.parts:
        return []
    event = "an extra zero" if fitted.specification.family.zeros is Zeros.INFLATED else "a zero"
    if _vanishes(fitted, "zero"):
        return [f"The probability of {event} is 0, on the boundary."]
    return [_coefficients(fitted, "zero", f"Logit of {event}")]


def _shapes(fitted: Fitted) -> list[str | Table]:
    if not (names := list(fitted.specification.family.shapes)):
        return []
    table = inference.variance_intervals(fitted, 0.95).loc[names]
    rows = [
        (name, *("-" if math.isnan(x) else number(x) for x in own))
        for name, *own in table.itertuples()
    ]
    blocks: list[str | Table] = [Table(("Shape", HEADER[0], *HEADER[-2:]), rows)]
    for name in names:
        if np.isinf(free := fitted.estimate.parts[name].estimate[0]):
            blocks.append(f"`{name}` is on the boundary: the likelihood is highest at that limit.")
        elif np.isnan(free):
            blocks.append(f"With no dispersion, nothing determines `{name}`.")
    return blocks


def _vanishes(fitted: Fitted, part: str) -> bool:
    is_shared = fitted.specification.encoders[part].is_shared
    return is_shared and fitted.estimate.parts[part].estimate[0] == -np.inf
