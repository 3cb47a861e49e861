"""One sweep of expectation propagation. δ is a row's predictors, less their values at the mode."""

import functools
import itertools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxmix.effects.terms.base import to_levels, with_effects
from jaxmix.likelihood.conditional import Inputs, Rows, capped
from jaxmix.likelihood.mode import Peak, dot, prior_pull
from jaxmix.numerics import small


class Sites(NamedTuple):
    """Each row's stand-in for its likelihood: exp(slope δ - δ information δ / 2)."""

    slope: Float[Array, "parts rows"]
    information: Float[Array, "parts parts rows"]

    @classmethod
    def of_laplace(cls, peak: Peak, rows: Rows, inputs: Inputs) -> Self:
        parts = rows.parts_with_effects
        slopes = rows.derivatives(rows.linear_at(inputs, peak.effects), 1)[1]
        information = [[peak.information[p][q] for q in parts] for p in parts]
        return cls(jnp.stack([slopes[p] for p in parts]), jnp.array(information))


class Normal(NamedTuple):
    """The effects' law under the sites."""

    log_mass: Array
    factor: Any
    mean: Float[Array, "parts rows"]  # of δ
    root: Float[Array, "parts parts rows"]  # of its covariance

    @classmethod
    def under(cls, sites: Sites, peak: Peak, rows: Rows, inputs: Inputs) -> Self:
        terms, loadings, dtype = rows.terms, inputs.loadings, sites.slope.dtype

        def by_part(values: Any) -> dict[str, Any]:
            return dict(zip(rows.parts_with_effects, values, strict=True))

        @functools.partial(jax.value_and_grad, has_aux=True)
        def factorize(information: Array) -> tuple[Array, Any]:
            factor = rows.factorize(loadings, by_part(map(by_part, information)))
            return rows.solver.log_determinant(factor), factor

        # Its slope in a row's information is the covariance of that row's predictors.
        (log_determinant, factor), slope = factorize(sites.information)
        floor = jnp.finfo(dtype).eps ** 0.5 * jnp.eye(len(slope), dtype=dtype)  # an SD may be 0
        root = small.cholesky((slope + slope.swapaxes(0, 1)) / 2 + floor[..., None])

        pull = prior_pull(terms, peak.effects)
        score = jax.tree.map(jnp.subtract, to_levels(terms, loadings, by_part(sites.slope)), pull)
        step = rows.solver.solve(factor, score)
        mean = with_effects({}, terms, loadings, step)
        log_mass = (dot(score, step) - dot(pull, peak.effects) - log_determinant) / 2
        return cls(log_mass, factor, jnp.stack([mean[p] for p in rows.parts_with_effects]), root)

    def tilted(
        self, sites: Sites, centre: dict[str, Array], rows: Rows, nodes: Array, weights: Array
    ) -> tuple[Array, list[Array]]:
        """Each row's law with its likelihood in place of its site: its log mass, and its moments.

        Those are the means of Hermite's tensors of orders 1 to 4, in the row's white coordinates.
        """
        parts = rows.parts_with_effects

        @jax.jit
        def log_ratio(x: Array) -> Array:
            shift = self.mean + (self.root * x[:, None]).sum(axis=1)
            moved = {p: capped(centre[p] + own) for p, own in zip(parts, shift, strict=True)}
            pull = sites.slope - (sites.information * shift).sum(axis=1) / 2
            return rows.derivatives(centre | moved, 0)[0] - (pull * shift).sum(axis=0)

        @jax.checkpoint
        def add(sums: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
            return sums + node[1][:, None] * jnp.exp(log_ratio(node[0]) - at_mean), None

        at_mean = lax.stop_gradient(log_ratio(jnp.zeros_like(nodes[0])))
        table = _hermite_tensors(nodes) * weights[:, None]
        sums = lax.scan(add, jnp.zeros_like(table[0, :, None] * at_mean), (nodes, table))[0]
        means = jnp.split(sums / sums[0], np.cumsum([len(parts) ** order for order in range(4)]))
        moments = [means[order].reshape(*[len(parts)] * order, -1) for order in range(1, 5)]
        return at_mean + jnp.log(sums[0]), moments

    def matching(self, moments: list[Array]) -> Sites:
        """The change in each site that would give its row these first two moments."""
        shift, unit = moments[0], jnp.eye(len(self.mean), dtype=self.mean.dtype)[..., None]
        precision = small.inverse(unit + moments[1] - shift[:, None] * shift)
        whitening = small.inverse(self.root)
        back = functools.partial(small.product, whitening.swapaxes(0, 1))
        information = back(small.product(precision - unit, whitening))
        slope = back(small.product(precision, shift[:, None]))
        return Sites((slope + small.product(information, self.mean[:, None]))[:, 0], information)


def _hermite_tensors(nodes: Float[Array, "nodes parts"]) -> Float[Array, "nodes entries"]:
    """Of orders 0 to 4, end to end. An entry has the factor He_n for an axis that it names n times."""
    x, axes = nodes.T, range(nodes.shape[1])
    he = [x**0, x, x**2 - 1, x**3 - 3 * x, x**4 - 6 * x**2 + 3]
    indices = (index for order in range(5) for index in itertools.product(axes, repeat=order))
    factors = ([he[index.count(axis)][axis] for axis in axes] for index in indices)
    return jnp.stack([functools.reduce(jnp.multiply, own) for own in factors], axis=1)
