"""The most probable effects, and the curvature there, as differentiable functions."""

import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxmix.effects.terms.base import Effects, Information, Loadings, Term, to_levels, with_effects
from jaxmix.likelihood.conditional import Inputs, Rows, convex
from jaxmix.model.design import Linear

MAX_STEPS = 200  # from above, Newton's method lowers a log mean by about 1 a step
MAX_SHIFT = 4.0  # in any row's predictor, in one step: from below, it would overshoot without bound
# After a Newton step that shifts no predictor by more than this, the error is near its square.
LAST_SHIFT = {"float32": 2e-3, "float64": 5e-6}
OVERSHOOT = 0.5  # a step is halved if the slope along it turns back by more than this share


class Peak(NamedTuple):
    """The joint density of counts and effects, to second order about its mode."""

    effects: Effects
    log_probs: Float[Array, " rows"]  # weighted
    information: Information  # minus their second derivatives
    factor: Any


class Local(NamedTuple):
    """The rows' log-probabilities near the mode, as `Rows.slopes` gives them."""

    rows: Rows
    expansion: list[Any]

    @property
    def information(self) -> Information:
        parts = self.rows.parts
        return {p: {q: -self.expansion[1][p][1][q] for q in parts} for p in parts}

    def change(self, order: int, d_linear: Linear) -> Any:
        """In the derivatives of this order, as the predictors change."""

        def of_pair(pair: tuple[Array, Linear]) -> Any:
            return sum(pair[1][part] * x for part, x in d_linear.items())

        return jax.tree.map(of_pair, self.expansion[order], is_leaf=lambda x: type(x) is tuple)

    def move(
        self, factor: Any, loadings: Loadings, d_loadings: Loadings, d_linear: Linear
    ) -> Effects:
        """Of the mode, where the score stays at 0: the implicit function theorem."""
        by_rows = to_levels(self.rows.terms, loadings, self.change(1, d_linear))
        by_loadings = to_levels(self.rows.terms, d_loadings, self.expansion[0][1])
        return self.rows.solver.solve(factor, jax.tree.map(operator.add, by_rows, by_loadings))


@jax.custom_jvp
def find_peak(inputs: Inputs, rows: Rows, start: Effects) -> Peak:
    """Everything is NaN if the search from `start` fails."""
    return search_peak(inputs, rows, start, LAST_SHIFT[inputs.linear["mean"].dtype.name])


def search_peak(inputs: Inputs, rows: Rows, start: Effects, last_shift: Any) -> Peak:
    """With no derivative."""
    effects = _search(inputs, rows, start, last_shift)
    log_probs, _, curvature = rows.derivatives(rows.linear_at(inputs, effects), 2)
    information = jax.tree.map(operator.neg, curvature)
    return Peak(effects, log_probs, information, rows.factorize(inputs.loadings, information))


@find_peak.defjvp
def _find_peak_jvp(primals: tuple, tangents: tuple) -> tuple[Peak, Peak]:
    """It evaluates the rows' kernel just once."""
    (inputs, rows, _), change, effects = primals, tangents[0], find_peak(*primals).effects
    linear, d_linear = jax.jvp(lambda inputs: rows.linear_at(inputs, effects), (inputs,), (change,))
    local = Local(rows, rows.slopes(linear, 2))
    factor, push = jax.linearize(rows.factorize, inputs.loadings, local.information)
    d_effects = local.move(factor, inputs.loadings, change.loadings, d_linear)
    d_linear = with_effects(d_linear, rows.terms, inputs.loadings, d_effects)
    d_information = jax.tree.map(operator.neg, local.change(2, d_linear))
    d_factor = push(change.loadings, d_information)
    return (
        Peak(effects, local.expansion[0][0], local.information, factor),
        Peak(d_effects, local.change(0, d_linear), d_information, d_factor),
    )


class _Search(NamedTuple):
    accepted: Effects
    step: Effects  # the one on trial
    ascent: Array  # the slope along it, at its start
    is_cautious: Array
    is_done: Array
    steps: Array


def _search(inputs: Inputs, rows: Rows, start: Effects, last_shift: Any) -> Effects:
    """Newton's method. Steps are judged by slopes, which cost less than values and have more digits."""
    terms, loadings, dtype = rows.terms, inputs.loadings, inputs.linear["mean"].dtype

    def advance(search: _Search) -> _Search:
        trial = jax.tree.map(operator.add, search.accepted, search.step)
        _, slope, curvature = rows.derivatives(rows.linear_at(inputs, trial), 2)
        score = jax.tree.map(
            operator.sub, to_levels(terms, loadings, slope), prior_pull(terms, trial)
        )
        # If rows that curve upward spoil the matrix, the next try ignores that.
        exact = jax.tree.map(operator.neg, curvature)
        factor = rows.factorize(loadings, _where(search.is_cautious, convex(exact), exact))
        is_sound = jnp.isfinite(rows.solver.log_determinant(factor))
        step = rows.solver.solve(factor, score)
        shifts = with_effects({}, terms, loadings, step).values()
        shift = jnp.stack([abs(x).max() for x in shifts]).max()
        step = jax.tree.map(
            lambda x: jnp.where(is_sound, x / jnp.maximum(1, shift / MAX_SHIFT), 0), step
        )
        is_done = is_sound & ~search.is_cautious & (shift < last_shift)
        onward = _Search(trial, step, dot(score, step), ~is_sound, is_done, search.steps + 1)
        halved = jax.tree.map(lambda x: x / 2, search.step)
        back = search._replace(step=halved, ascent=search.ascent / 2, steps=search.steps + 1)
        accept = is_done | (dot(score, search.step) >= -OVERSHOOT * search.ascent)
        return _where(accept, onward, back)

    start = jax.tree.map(lambda x: jnp.asarray(x, dtype), start)
    no, zero = jnp.array(False), jnp.zeros((), dtype)
    first = _Search(start, jax.tree.map(jnp.zeros_like, start), zero, no, no, jnp.array(0))
    last = lax.while_loop(
        lambda search: ~search.is_done & (search.steps < MAX_STEPS), advance, first
    )
    return jax.tree.map(
        lambda x, step: jnp.where(last.is_done, x + step, jnp.nan), last.accepted, last.step
    )


def prior_pull(terms: tuple[Term, ...], effects: Effects) -> Effects:
    """Minus the slope of the prior's log density."""
    return tuple(term.precision * u for term, u in zip(terms, effects, strict=True))


def dot(a: Effects, b: Effects) -> Any:
    return sum(jnp.sum(x * y) for x, y in zip(a, b, strict=True))


def _where[Tree](condition: Array, chosen: Tree, other: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)
