"""The most probable group effects, and the curvature there, as differentiable functions."""

import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxmix.likelihood.conditional import Inputs, Rows
from jaxmix.likelihood.elimination import Effects, Factor, factorize, solve, to_levels, to_rows

MAX_STEPS = 200
MAX_SHIFT = 4.0  # in any row's log mean, in one step
# After a Newton step that shifts no log mean by more than this, the error is near its square.
LAST_SHIFT = {"float32": 2e-3, "float64": 5e-6}
OVERSHOOT = 0.5  # a step is halved if the slope along it turns back by more than this share


class Peak(NamedTuple):
    """The joint density of counts and effects, to second order about its mode."""

    effects: Effects
    log_probs: Float[Array, " rows"]  # weighted
    information: Float[Array, " rows"]  # minus their second derivative in the log mean
    factor: Factor


@jax.custom_jvp
def find_peak(inputs: Inputs, rows: Rows, start: Effects) -> Peak:
    """Everything is NaN if the search from `start` fails."""
    effects = _search(inputs, rows, start)
    log_probs, _, curvature = rows.derivatives(rows.linear_at(inputs, effects), 2)
    return Peak(effects, log_probs, -curvature, factorize(rows.groups, inputs.loadings, -curvature))


@find_peak.defjvp
def _find_peak_jvp(primals: tuple, tangents: tuple) -> tuple[Peak, Peak]:
    """The implicit function theorem, with the rows' kernel evaluated just once."""
    (inputs, rows, _), change = primals, tangents[0]
    groups, effects = rows.groups, find_peak(*primals).effects
    linear, d_linear = jax.jvp(lambda inputs: rows.linear_at(inputs, effects), (inputs,), (change,))
    log_probs, slopes = rows.slopes(linear, 2)
    slope, curvature = slopes[0]["mean"], slopes[1]["mean"]
    factor, push = jax.linearize(
        lambda *args: factorize(groups, *args), inputs.loadings, -curvature
    )

    def change_in(order: int, d_linear: dict[str, Array]) -> Any:
        return sum(slopes[order][part] * d_linear[part] for part in d_linear)

    d_score = jax.tree.map(
        operator.add,
        to_levels(groups, inputs.loadings, change_in(1, d_linear)),
        to_levels(groups, change.loadings, slope),
    )
    d_effects = solve(groups, factor, d_score)
    d_linear["mean"] += to_rows(groups, inputs.loadings, d_effects)
    d_information = -change_in(2, d_linear)
    d_peak = Peak(
        d_effects, change_in(0, d_linear), d_information, push(change.loadings, d_information)
    )
    return Peak(effects, log_probs, -curvature, factor), d_peak


class _Search(NamedTuple):
    accepted: Effects
    step: Effects  # the one on trial
    ascent: Array  # the slope along it, at its start
    is_cautious: Array
    is_done: Array
    steps: Array


def _search(inputs: Inputs, rows: Rows, start: Effects) -> Effects:
    """Newton's method. Steps are judged by slopes, which cost less than values and have more digits."""
    groups, loadings, dtype = rows.groups, inputs.loadings, inputs.linear["mean"].dtype

    def advance(search: _Search) -> _Search:
        trial = jax.tree.map(operator.add, search.accepted, search.step)
        _, slope, curvature = rows.derivatives(rows.linear_at(inputs, trial), 2)
        score = jax.tree.map(operator.sub, to_levels(groups, loadings, slope), trial)
        # Zero inflation can curve a row upward. If that spoils the matrix, the next try ignores it.
        factor = factorize(
            groups, loadings, jnp.maximum(-curvature, jnp.where(search.is_cautious, 0, -jnp.inf))
        )
        is_sound = jnp.isfinite(factor.log_determinant)
        step = solve(groups, factor, score)
        shift = abs(to_rows(groups, loadings, step)).max()
        step = jax.tree.map(
            lambda x: jnp.where(is_sound, x / jnp.maximum(1, shift / MAX_SHIFT), 0), step
        )
        is_done = is_sound & ~search.is_cautious & (shift < LAST_SHIFT[dtype.name])
        onward = _Search(trial, step, _dot(score, step), ~is_sound, is_done, search.steps + 1)
        halved = jax.tree.map(lambda x: x / 2, search.step)
        back = search._replace(step=halved, ascent=search.ascent / 2, steps=search.steps + 1)
        accept = is_done | (_dot(score, search.step) >= -OVERSHOOT * search.ascent)
        return jax.tree.map(lambda a, b: jnp.where(accept, a, b), onward, back)

    start = jax.tree.map(lambda x: jnp.asarray(x, dtype), start)
    no, zero = jnp.array(False), jnp.zeros((), dtype)
    first = _Search(start, jax.tree.map(jnp.zeros_like, start), zero, no, no, jnp.array(0))
    last = lax.while_loop(
        lambda search: ~search.is_done & (search.steps < MAX_STEPS), advance, first
    )
    return jax.tree.map(
        lambda x, step: jnp.where(last.is_done, x + step, jnp.nan), last.accepted, last.step
    )


def _dot(a: Effects, b: Effects) -> Array:
    return sum(jnp.sum(x * y) for x, y in zip(a, b, strict=True))  # type: ignore[return-value]
