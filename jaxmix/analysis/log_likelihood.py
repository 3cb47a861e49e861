"""A fit's log-likelihood at any other parameters."""

import functools

import jax
from jax import Array

from jaxmix.analysis.fitted import Fitted
from jaxmix.likelihood import independent, marginal
from jaxmix.likelihood.elimination import Effects
from jaxmix.likelihood.quadrature import gauss_hermite
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression


def log_likelihood(fitted: Fitted, model: CountRegression) -> Array:
    """Groups are integrated out by the fit's own method, starting from its effects."""
    if not fitted.design.groups:
        return independent.log_likelihood(model, fitted.design)
    start = tuple(group.standard_effects for group in fitted.estimate.groups)
    return _marginal(model, fitted.design, start, fitted.estimate.nodes)


@functools.partial(jax.jit, static_argnums=3)
def _marginal(model: CountRegression, design: Design, start: Effects, nodes: int | None) -> Array:
    rule = gauss_hermite(nodes, design.groups[0].shape[1]) if nodes else None
    return marginal.integrate(model, design, start, rule)[0]
