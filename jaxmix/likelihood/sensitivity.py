"""How the most probable effects depend on the parameters, and how well they are known."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, Information, to_levels, with_effects
from jaxmix.likelihood.conditional import split
from jaxmix.likelihood.mode import Local
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression
from jaxmix.programs.program import program


@program
def effect_covariances(model: CountRegression, design: Design, information: Information) -> Effects:
    """Each level's covariance given the data and the parameters, by Laplace's method."""
    rows, inputs = split(model, design)
    standard = rows.solver.roots(rows.factorize(inputs.loadings, information))
    roots = (own.matrix @ x for own, x in zip(model.group_factors, standard, strict=True))
    return tuple(x @ x.mT for x in roots)


@program
def effect_responses(
    model: CountRegression, design: Design, information: Information, shifts: Float[Array, "rows _"]
) -> Effects:
    """How the standard effects move, for each of these small shifts in the rows' log means."""
    rows, inputs = split(model, design)
    d_slopes = {part: -own["mean"][:, None] * shifts for part, own in information.items()}
    factor = rows.factorize(inputs.loadings, information)
    return rows.solver.solve(factor, to_levels(rows.terms, inputs.loadings, d_slopes))


@program
def effect_changes(
    model: CountRegression,
    design: Design,
    effects: Effects,
    d_coef: dict[str, Float[Array, "changes columns"]],
    d_roots: tuple[Float[Array, "changes effects effects"], ...],
) -> tuple[Effects, Any]:
    """How each level's effects move with each small change of the parameters, and the curvature.

    `effects` is the mode on the standard scale, and the moves are on the scale of the predictors.
    """
    rows, inputs = split(model, design)
    local = Local(rows, rows.slopes(rows.linear_at(inputs, effects), 1))
    curvature = rows.solver.assemble(rows.terms, inputs.loadings, local.information)
    factor = rows.solver.factorize(curvature)

    def move(d_coef: dict[str, Array], d_roots: tuple[Array, ...]) -> Effects:
        d_fixed = {part: jnp.dot(x, design.predictors[part].columns) for part, x in d_coef.items()}
        d_loadings = tuple(term.loadings(x) for term, x in zip(rows.terms, d_roots, strict=True))
        d_linear = with_effects(d_fixed, rows.terms, d_loadings, effects)
        d_effects = local.move(factor, inputs.loadings, d_loadings, d_linear)
        parts = zip(model.group_factors, d_roots, effects, d_effects, strict=True)
        return tuple(d_u @ own.matrix.T + u @ d_root.T for own, d_root, u, d_u in parts)

    return jax.vmap(move, out_axes=-1)(d_coef, d_roots), curvature
