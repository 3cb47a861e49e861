"""Fitting again, where the likelihoods that were given could not be compared."""

import itertools

from jaxmix.analysis import diagnosis
from jaxmix.analysis.comparison.nesting import variances_at_zero
from jaxmix.analysis.fitted import Fitted
from jaxmix.estimate.estimator import estimate
from jaxmix.estimate.integration import ROOT_ERROR, Integration
from jaxmix.estimate.search.highest import CLEARLY
from jaxmix.estimate.warm_start import WarmStart
from jaxmix.likelihood.integrators.quadrature import ladder

type Fits = dict[str, Fitted]


def under_one_method(fits: Fits) -> tuple[Fits, str | None, list[str]]:
    """The fits, the method's name, and those that had to be refitted."""
    grouped = {name: fit for name, fit in fits.items() if fit.design.terms}
    by_quadrature = any(fit.estimate.nodes for fit in grouped.values()) and all(
        ladder(fit.design.solver) for fit in grouped.values()
    )
    integration = Integration.ACCURATE if by_quadrature else Integration.LAPLACE
    refitted = {
        name: _refit(fit, integration)
        for name, fit in grouped.items()
        if fit.integration is not integration
    }
    method = "adaptive quadrature" if by_quadrature else "Laplace's method"
    return fits | refitted, method if grouped else None, list(refitted)


def above_those_nested(fits: Fits) -> tuple[Fits, list[str]]:
    """The fits, none less likely than one that it contains; and a note on each that was."""
    fits, notes = dict(fits), []
    # From the smallest up, so that each is settled before it is set against a larger one.
    for small, large in itertools.combinations(sorted(fits, key=lambda x: fits[x].parameters), 2):
        inner, outer = fits[small], fits[large]
        # Each may be off by the error that its quadrature was allowed.
        least = inner.estimate.loglik - CLEARLY - 2 * ROOT_ERROR * inner.nobs**0.5
        if outer.estimate.loglik >= least or variances_at_zero(inner, outer) is None:
            continue
        start = WarmStart(inner.estimate.model, inner.design)
        fits[large] = again = _refit(outer, outer.integration, start)
        fault = (
            f"`{large}` contains `{small}`, yet its log-likelihood was lower "
            f"({outer.estimate.loglik:.3f} against {inner.estimate.loglik:.3f}), so it was not at its "
            "maximum."
        )
        if diagnosis.failure(again) or again.estimate.loglik < least:
            raise ValueError(
                f"{fault} A refit from the estimate of `{small}` did not mend that. "
                "The data may not determine so large a model: try a simpler one."
            )
        notes.append(
            f"{fault} Refitted from the estimate of `{small}`, it reaches {again.estimate.loglik:.3f}. "
            "The comparison shows that refit; do not rely on the first."
        )
    return fits, notes


def _refit(fit: Fitted, integration: Integration, warm_start: WarmStart | None = None) -> Fitted:
    family = fit.specification.family
    found = estimate(family, fit.design, integration=integration, warm_start=warm_start)
    return Fitted.of(fit.specification, fit.design, fit.source, found)
