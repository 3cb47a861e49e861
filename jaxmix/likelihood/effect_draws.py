"""One draw of the effects, given the counts and the parameters."""

import operator

import jax
import jax.numpy as jnp
from jax import Array
from jax.ops import segment_sum
from jaxtyping import PRNGKeyArray

from jaxmix.effects.terms.base import Effects, to_levels
from jaxmix.likelihood.conditional import convex, split
from jaxmix.likelihood.mode import find_peak
from jaxmix.model.design import Design
from jaxmix.model.regression import CountRegression
from jaxmix.programs.program import program

SWEEPS = 30  # of Metropolis steps: each about halves what is left of Laplace's error
STEP = 2.0  # in a level's own SDs: near the best for one effect (Gelman, Roberts and Gilks 1996)


@program
def draw_effects(key: PRNGKeyArray, model: CountRegression, design: Design) -> Effects:
    """On the standard scale."""
    rows, inputs = split(model, design)
    terms, loadings = rows.terms, inputs.loadings
    peak = find_peak(inputs, rows, tuple(jnp.zeros(term.shape) for term in terms))
    information, (sweep_key, *keys) = (
        convex(peak.information),
        jax.random.split(key, 1 + len(terms)),
    )
    noise = tuple(jax.random.normal(key, t.shape) for key, t in zip(keys, terms, strict=True))
    normal = rows.solver.correlate(rows.factorize(loadings, information), noise)

    # Small groups have skewed laws. Over many of them, a check would notice that the normal is not.
    own = {part: x[part] for part, x in information.items()}
    precisions = to_levels(terms, jax.tree.map(jnp.square, loadings), own)
    widths = [STEP * jax.lax.rsqrt((1 + x) * x.shape[1]) for x in precisions]

    def log_probs(effects: list[Array]) -> Array:
        return rows.derivatives(rows.linear_at(inputs, tuple(effects)), 0)[0]

    def sweep(effects: list[Array], key: PRNGKeyArray) -> tuple[list[Array], None]:
        for i, (term, width) in enumerate(zip(terms, widths, strict=True)):
            key, move_key, test_key = jax.random.split(key, 3)
            moved = effects[i] + width * jax.random.normal(move_key, width.shape)
            change = log_probs([*effects[:i], moved, *effects[i + 1 :]]) - log_probs(effects)
            prior = (effects[i] ** 2 - moved**2).sum(axis=1) / 2
            gain = segment_sum(change, term.codes, term.levels) + prior
            accept = gain > -jax.random.exponential(test_key, gain.shape)
            effects[i] = jnp.where(accept[:, None], moved, effects[i])
        return effects, None

    start = list(map(operator.add, peak.effects, normal))
    return tuple(jax.lax.scan(sweep, start, jax.random.split(sweep_key, SWEEPS))[0])
