"""Fitting again, where the likelihoods that were given could not be compared."""

import itertools

from jaxmix.analysis import diagnosis
from jaxmix.analysis.comparison.nesting import variances_at_zero
from jaxmix.analysis.fitted import Fitted
from jaxmix.estimate.integration import ROOT_ERROR, Integration
from jaxmix.estimate.search.highest import CLEARLY
from jaxmix.estimate.warm_start import WarmStart

type Fits = dict[str, Fitted]


def under_one_method(fits: Fits) -> tuple[Fits, str | None, list[str]]:
    """The fits, the method's name, and those that had to be refitted."""
    grouped = {name: fit for name, fit in fits.items() if fit.design.terms}
    is_mixed = len({fit.integration for fit in grouped.values()}) > 1
    refitted = {
        name: fit.again(integration=Integration.IMPROVED)
        for name, fit in grouped.items()
        if is_mixed and fit.integration is not Integration.IMPROVED
    }
    methods = dict.fromkeys(fit.estimate.integrator for fit in (grouped | refitted).values())
    return fits | refitted, " or ".join(methods) or None, list(refitted)


def above_those_nested(fits: Fits) -> tuple[Fits, list[str]]:
    """The fits, none less likely than one that it contains; and a note on each that was."""
    fits, notes = dict(fits), []
    # From the smallest up, so that each is settled before it is set against a larger one.
    for small, large in itertools.combinations(sorted(fits, key=lambda x: fits[x].parameters), 2):
        inner, outer = fits[small], fits[large]
        # Each may be off by the error of its integral.
        errors = [
            x.estimate.error[0] for x in (inner, outer) if x.estimate.nodes and x.estimate.error
        ]
        least = inner.estimate.loglik - CLEARLY - 2 * (ROOT_ERROR * inner.nobs**0.5 + sum(errors))
        if outer.estimate.loglik >= least or variances_at_zero(inner, outer) is None:
            continue
        start = WarmStart(inner.estimate.model, inner.design)
        fits[large] = again = outer.again(warm_start=start)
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


def for_bootstrap(*pair: Fitted) -> list[Fitted]:
    """The fits as each draw is refitted: not by REML, and several effects by Laplace's method."""
    is_slow = any(x.estimate.nodes and sum(t.shape[1] for t in x.design.terms) > 1 for x in pair)
    changes: dict = {"integration": Integration.LAPLACE} if is_slow else {}
    if not is_slow and not pair[0].estimate.is_restricted:
        return list(pair)
    refits = [fit.again(is_restricted=False, **changes) for fit in pair]
    if any(map(diagnosis.failure, refits)):
        raise ValueError(
            "These fits are not nested, and the bootstrap that would test them needs a simpler fit of "
            "each, which did not converge. Compare their `aic`."
        )
    return refits
