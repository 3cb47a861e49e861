"""Minus the Hessian of the marginal log-likelihood in the mean's coefficients, from formulas.

Differencing the gradient costs one evaluation for each coefficient, and these about two in all.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum
from jaxtyping import Float

from jaxmix.effects.covariances.base import Covariance
from jaxmix.effects.solvers.base import Solver
from jaxmix.effects.terms.base import Information, find_loadings, to_levels
from jaxmix.likelihood.conditional import Rows, split
from jaxmix.likelihood.integrators.base import Integral
from jaxmix.likelihood.integrators.frame import Frame
from jaxmix.likelihood.integrators.quadrature import Quadrature
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression

type Matrix = Float[Array, "columns columns"]
type Columns = Float[Array, "columns rows"]
# Over this step in the log mean, differences give the curvature's derivatives to 1e-6. Two more orders
# of autodiff would be more to trace and compile.
STEP = 2e-3


def of_joint_density(
    columns: Columns,
    terms: tuple[Any, ...],
    solver: Solver,
    covariances: tuple[Covariance, ...],
    information: Information,
) -> Matrix:
    """The rows' information, less what the effects take. It is within about 1 % of the marginal's."""
    loadings = find_loadings(terms, covariances)
    weighted = {part: (columns * own["mean"]).T for part, own in information.items()}
    shared = to_levels(terms, loadings, weighted)
    solved = solver.solve(solver.factorize(solver.assemble(terms, loadings, information)), shared)
    taken = sum(jnp.einsum("lea,leb->ab", a, b) for a, b in zip(shared, solved, strict=True))
    return columns @ weighted["mean"] - taken


def exact(
    model: CountRegression, design: Design, integral: Integral, nodes: Array | None
) -> Matrix:
    """For a single grouping of the mean, by Laplace's method or by quadrature on so many nodes.

    The effects are measured from their mode, which moves with the coefficients. So the rows see only
    the part of each column that the effects cannot follow, and no large terms cancel.
    """
    rows, inputs = split(model, design)
    factor = rows.factorize(inputs.loadings, integral.information)
    frame = Frame.about(integral.effects, rows.solver.roots(factor), rows, inputs)
    columns, information = design.predictors["mean"].columns, integral.information["mean"]["mean"]
    reach, codes = frame.linear["mean"].reach.T, rows.terms[0].codes
    followed = [_sum_by_level(rows, columns, information * r) for r in reach]
    within = columns - sum(x[:, codes] * r for x, r in zip(followed, reach, strict=True))
    # How far each effect falls as each coefficient rises.
    fall = jnp.einsum("lea,acl->cle", frame.effects[0].reach, jnp.stack(followed))
    if nodes is None:
        weight, lost = _of_laplace(rows, frame, within, information)
    else:
        log_sums = integral.pieces - frame.log_volumes(rows)
        weight, lost = _of_quadrature(rows, frame, within, fall, Quadrature(nodes), log_sums)
    return (within * weight) @ within.T + jnp.einsum("ale,ble->ab", fall, fall) - lost


def _of_laplace(
    rows: Rows, frame: Frame, within: Columns, information: Array
) -> tuple[Float[Array, " rows"], Matrix]:
    """Half the log determinant adds to each row's weight, and takes a sum of squares away."""
    linear, reach = {part: x.centre for part, x in frame.linear.items()}, frame.linear["mean"].reach

    def information_at(shift: Array) -> Array:
        return -rows.derivatives(linear | {"mean": linear["mean"] + shift}, 2)[2]["mean"]["mean"]

    below, above = lax.map(information_at, jnp.array([-STEP, STEP]))
    slope, bend = (above - below) / (2 * STEP), (above - 2 * information + below) / STEP**2
    (term,), leverage = rows.terms, jnp.sum(reach**2, axis=1)
    pull = segment_sum(reach * (leverage * slope)[:, None], term.codes, term.levels)
    added = leverage * bend - slope * jnp.sum(reach * pull[term.codes], axis=1)
    changes = jnp.hstack(
        [_sum_by_level(rows, within, slope * a * b) for a in reach.T for b in reach.T]
    )
    return information + added / 2, changes @ changes.T / 2


def _of_quadrature(
    rows: Rows, frame: Frame, within: Columns, fall: Array, rule: Quadrature, log_sums: Array
) -> tuple[Float[Array, " rows"], Matrix]:
    """Each row's mean information given the counts, and the variance of the score (Louis 1982)."""
    (term,), axes = rows.terms, fall.shape[2]

    def add_node(k: Array, sums: tuple) -> tuple:
        x, log_weights = rule.node(k // rule.size ** jnp.arange(axes) % rule.size, fall.dtype)
        effects = frame.effects[0].at(x)
        log_probs, slope, curvature = rows.derivatives(frame.linear_at(x), 2)
        log_joint = segment_sum(log_probs, term.codes, term.levels) - (effects**2).sum(axis=1) / 2
        share = jnp.exp(log_joint + log_weights.sum() - log_sums)
        score = _sum_by_level(rows, within, slope["mean"]) + jnp.sum(fall * effects, axis=2)
        weight = -share[term.codes] * curvature["mean"]["mean"]
        return jax.tree.map(jnp.add, sums, (weight, share * score, (share * score) @ score.T))

    zeros = tuple(map(jnp.zeros, (len(term.codes), fall.shape[:2], (len(fall), len(fall)))))
    weight, mean_score, square = lax.fori_loop(0, rule.size**axes, add_node, zeros)
    return weight, square - mean_score @ mean_score.T


def _sum_by_level(rows: Rows, columns: Columns, weight: Array) -> Float[Array, "columns levels"]:
    (term,) = rows.terms
    return lax.map(lambda x: segment_sum(x * weight, term.codes, term.levels), columns)
