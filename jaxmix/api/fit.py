"""Fitting a count regression from a formula."""

from typing import Any

from jax.sharding import Mesh

from jaxmix.analysis import diagnosis
from jaxmix.analysis.fitted import Fitted
from jaxmix.api.result import Fit
from jaxmix.api.settings import computing
from jaxmix.devices import as_line
from jaxmix.estimate.estimator import estimate
from jaxmix.estimate.integration import Integration
from jaxmix.formula.specification import specify
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.likelihood.integrators.quadrature import ladder
from jaxmix.messages import ConvergenceWarning, DataWarning, suggestion, warn
from jaxmix.model.design import Design
from jaxmix.model.families import Zeros, find_family
from jaxmix.optimizers import Optimizer, as_transformation

METHODS = "auto", "laplace", "quadrature"


def fit(
    formula: str,
    data: Any,
    *,
    family: str | type[PoissonMixture] = "nb2",
    dispersion_formula: str | None = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    truncated: bool = False,
    freq_weights: str | None = None,
    method: str = "auto",
    optimizer: Optimizer | None = None,
    mesh: Mesh | None = None,
) -> Fit:
    """Fit `log mean = Xβ + offset + group effects` by maximum likelihood, always in float64.

    Args:
        formula: Such as `"y ~ x * a + offset(log(e)) + (1 + x | g)"`. It is run as Python, so it
            must be trusted.
        data: A pandas, Polars or Arrow table, or a dict of arrays.
        family: `"poisson"`, `"nb2"`, `"nb1"`, `"pln"`, `"pig"`, or a subclass of `PoissonMixture`.
        dispersion_formula: Such as `"~ a"`, for the log dispersion.
        zero_inflation: Such as `"~ 1"`, for the logit of an extra zero.
        hurdle: Such as `"~ x"`, for the logit of any zero. The other counts are zero-truncated.
        truncated: Whether zeros could not have been observed.
        freq_weights: A column of whole numbers: how many times each row stands.
        method: How group effects are integrated out: `"laplace"`; `"quadrature"`, for one grouping
            with one or two effects; or `"auto"`, which takes quadrature for a single effect, and for
            two if Laplace's method would move an estimate by a tenth of its standard error.
        optimizer: An Optax optimizer, in place of Newton's method.
        mesh: Devices of this host, which then divide the rows among them.
    """
    if (mesh := as_line(mesh)) is not None and mesh.is_multi_process:
        raise ValueError("`fit` runs on the devices of one host. Give it `mesh.local_mesh`.")
    optimizer = as_transformation(optimizer)
    chosen = find_family(family, _choose_zeros(zero_inflation, hurdle, truncated))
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
    with computing():
        specification, design, source = specify(formulas, data, chosen, freq_weights)
        found = estimate(
            specification.family,
            design,
            integration=choose_integration(method, design),
            optimizer=optimizer,
            mesh=mesh,
        )
    fitted = Fitted.of(specification, design, source, found)
    for message in diagnosis.undetermined(fitted):
        warn(message, DataWarning)
    if failure := diagnosis.failure(fitted):
        warn(failure, ConvergenceWarning)
    return Fit(fitted)


def _choose_zeros(zero_inflation: str | None, hurdle: str | None, truncated: bool) -> Zeros:
    asked = {
        Zeros.INFLATED: zero_inflation is not None,
        Zeros.HURDLE: hurdle is not None,
        Zeros.TRUNCATED: truncated,
    }
    chosen = [zeros for zeros, is_asked in asked.items() if is_asked]
    if len(chosen) > 1:
        raise ValueError("Give at most one of `zero_inflation=`, `hurdle=` and `truncated=`.")
    return chosen[0] if chosen else Zeros.PLAIN


def choose_integration(method: str, design: Design) -> Integration:
    if method not in METHODS:
        raise ValueError(f"There is no method `{method}`. {suggestion(str(method), METHODS)}")
    if method == "quadrature" and design.terms and not ladder(design.solver):
        raise ValueError(
            "Quadrature takes one grouping factor, with one or two effects. Use `method='laplace'`."
        )
    if method == "laplace" or not ladder(design.solver):
        return Integration.LAPLACE
    # Over two effects, quadrature costs the square of what it does over one.
    is_costly = method == "auto" and sum(term.shape[1] for term in design.terms) > 1
    return Integration.AS_NEEDED if is_costly else Integration.ACCURATE
