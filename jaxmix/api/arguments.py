"""The arguments that define a regression, as `fit` and `Likelihood` both take them."""

from typing import Any

from jaxmix.estimate.integration import Integration
from jaxmix.formula.rows import Weights
from jaxmix.formula.specification import Source, Specification, specify
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.likelihood.integrators.choice import takes_quadrature
from jaxmix.messages import suggestion
from jaxmix.model.design import Design
from jaxmix.model.families import Zeros, find_family

METHODS = "auto", "laplace", "quadrature"


def read_model(
    formula: str,
    data: Any,
    family: str | type[PoissonMixture],
    dispersion_formula: str | None,
    zero_inflation: str | None,
    hurdle: str | None,
    truncated: bool,
    weights: Weights,
) -> tuple[Specification, Design, Source]:
    asked = {
        Zeros.INFLATED: zero_inflation is not None,
        Zeros.HURDLE: hurdle is not None,
        Zeros.TRUNCATED: truncated,
    }
    zeros, *others = [zeros for zeros, is_asked in asked.items() if is_asked] or [Zeros.PLAIN]
    if others:
        raise ValueError("Give at most one of `zero_inflation=`, `hurdle=` and `truncated=`.")
    chosen = find_family(family, zeros)
    if dispersion_formula is not None and not chosen.has_dispersion:
        raise ValueError(
            "The Poisson has no dispersion for `dispersion_formula`. Choose another family."
        )
    given = {
        "mean": formula,
        "dispersion": dispersion_formula,
        "zero": hurdle if zero_inflation is None else zero_inflation,
    }
    formulas = {part: text for part, text in given.items() if text is not None}
    return specify(formulas, data, chosen, weights)


def choose_integration(method: str, design: Design) -> Integration:
    if method not in METHODS:
        raise ValueError(f"There is no method `{method}`. {suggestion(str(method), METHODS)}")
    if method == "laplace" or not design.terms:
        return Integration.LAPLACE
    if method == "quadrature" and not takes_quadrature(design):
        raise ValueError(
            "Quadrature takes groupings that are nested, with at most three effects in all. "
            "Use `method='auto'`, which is accurate for the others too."
        )
    # Each further effect multiplies the cost of quadrature.
    is_costly = method == "auto" and sum(term.shape[1] for term in design.terms) > 1
    return Integration.AS_NEEDED if is_costly else Integration.ACCURATE
