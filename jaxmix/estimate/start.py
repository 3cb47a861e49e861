"""Where the search begins."""

import collections
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.tree_util import Partial
from jaxtyping import Float

from jaxmix.estimate.batch import Batch
from jaxmix.estimate.objectives.base import Chosen, Params
from jaxmix.likelihood.independent import NUMBERS_PER_ROW
from jaxmix.model.design import Predictor
from jaxmix.model.families import Zeros
from jaxmix.numerics.subsets import map_chosen
from jaxmix.programs.program import program

# A dispersion starts by adding at least this share to the variance: far enough from 0 to find a
# maximum inside when there is one on the boundary too.
LEAST_EXCESS = 0.3
MOST_DISPERSION = 10.0  # one outlier can make the moments say far more
EXTRA_ZERO_SHARE = 0.3  # of the observed zeros: well inside, so that the climb may go either way
LEAST_SPREAD, MOST_SPREAD = (
    0.05,
    2.0,
)  # variances of the log rate: off the boundary, and short of overflow
OTHER_SPREAD = 0.5  # that of the effects on the zeros or the dispersion, which moments hardly show
WIDE_ZEROS = 4.0  # a variance of their logit that lets some groups have extra zeros alone
# The wide start. Zeros hide how low a group's rate is, so its SD is this many times that of the log
# counts: in random problems, 2 reached more of the highest maxima than 1.
WIDENING, WIDE_DISPERSION = 2.0, 0.3


class Starts(NamedTuple):
    """Accounts of the counts' spread, whose coefficients can be far apart."""

    first: Params  # the mean matches the counts' mean, and the dispersion takes the spread
    wide: Params | None  # it matches their logarithms' mean, and the groups take the spread
    others: Params | None = None  # as the first, but the groups of the extra zeros take it


class _Rough(NamedTuple):
    """Least squares on each set's log counts. No family enters, so all of them share its program."""

    coef: Float[Any, "sets columns"]
    lift: Float[Any, "sets 1"]  # of the log means, for them to match the counts' total
    typical: Float[Any, "sets 1"]  # the mean count
    typical_log: Float[Any, "sets 1"]
    dispersion: Float[Any, "sets 1"]  # by the method of moments
    scatter: Float[Any, "sets 1"]  # the log counts' mean squared residual
    zeros: Float[Any, "sets 1"]  # their share
    constant: Float[Any, "sets columns"]  # the coefficients that add 1 to every row


@np.errstate(all="ignore")  # a set that is not chosen has only zeros
def starting_points(batch: Batch, shares: dict[str, Array], chosen: Chosen) -> Starts:
    """`shares` holds the weights, summing to 1, under which each part's columns are orthonormal."""
    template, predictors = batch.coordinates.template, batch.design.predictors
    family, terms, sds = template.family, batch.design.terms, collections.Counter[str]()
    for term, own in zip(terms, template.group_factors, strict=True):
        sds[term.part] += own.is_sd.sum()
    shared = predictors["mean"], shares["mean"], shares.get("zero", shares["mean"])
    rough = jax.device_get(_of_each_set(batch.mesh, shared, chosen, batch.design.count))
    places, unit = batch.coordinates.places, np.asarray(batch.coordinates.unit)

    def point(
        lift: Any, dispersion: Any, zero_odds: Any, group_variance: Any, other: float = OTHER_SPREAD
    ) -> Params:
        params, levels = np.empty(unit.shape), {"dispersion": dispersion, "zero": zero_odds}
        for part, at in places.coef.items():
            if part == "mean":
                params[:, at] = rough.coef + lift * rough.constant
            elif shape := family.shapes.get(part):
                params[:, at] = shape.unconstrain(shape.start)
            else:
                params[:, at] = _at_level(levels[part], predictors[part], shares[part], unit[:, at])
        for term, own in zip(terms, places.group_factors, strict=True):
            variance = group_variance if term.part == "mean" else other
            params[:, own.entries] = np.sqrt(variance / max(sds[term.part], 1)) * own.is_sd
        return np.where(chosen[:, None], params, 0)

    dispersion = np.minimum(rough.dispersion, MOST_DISPERSION)
    dispersion = np.maximum(dispersion, LEAST_EXCESS / rough.typical)
    scale = rough.typical ** (2 - family.power)
    zeros = rough.zeros * (EXTRA_ZERO_SHARE if family.zeros is Zeros.INFLATED else 1)
    odds = (zeros + 0.01) / (1.01 - zeros)
    others = None
    if sds["zero"] and family.is_inflated:
        others = point(rough.lift, dispersion * scale / 2, odds, LEAST_SPREAD, WIDE_ZEROS)
    if not sds["mean"]:
        return Starts(point(rough.lift, dispersion * scale, odds, 0), None, others)

    # Groups take a share of that spread, and with it lower the median rate.
    spread = np.minimum(np.log1p(dispersion), MOST_SPREAD) / (1 + family.has_dispersion)
    spread = np.maximum(spread, LEAST_SPREAD)
    wide_scale = np.exp(rough.typical_log) ** (2 - family.power)
    return Starts(
        point(rough.lift - spread / 2, np.expm1(spread) * scale, odds, spread),
        point(0, WIDE_DISPERSION * wide_scale, odds, WIDENING**2 * rough.scatter),
        others,
    )


@program(static_argnums=(0,))
def _of_each_set(mesh: Mesh | None, shared: tuple, chosen: Array, counts: Array) -> _Rough:
    cost = NUMBERS_PER_ROW * counts.shape[1]
    return map_chosen(Partial(_of_one_set, *shared), chosen, counts, cost=cost, mesh=mesh)


def _of_one_set(predictor: Predictor, share: Array, zero_share: Array, count: Array) -> _Rough:
    (columns, offset), log_count = predictor, jnp.log(count + 0.5)
    coef = columns @ (share * (log_count - offset))
    log_mean = jnp.where(share > 0, coef @ columns + offset, -jnp.inf)
    typical, largest = share @ count, log_mean.max()
    lift = jnp.log(typical / (share @ jnp.exp(log_mean - largest))) - largest
    mean = jnp.exp(log_mean + lift)
    dispersion = share @ ((count - mean) ** 2 - count) / (share @ mean**2)
    scatter = share @ jnp.where(share > 0, log_count - log_mean, 0) ** 2
    numbers = lift, typical, share @ log_count, dispersion, scatter, zero_share @ (count == 0)
    return _Rough._make([coef, *(x[None] for x in numbers), columns @ share])


def _at_level(level: np.ndarray, predictor: Predictor, share: Array, unit: np.ndarray) -> Params:
    """The coordinates that bring every row's predictor nearest to log(level)."""
    if predictor.is_shared:
        return np.arcsinh(np.sqrt(level / unit))
    constant, offset = jax.device_get(_projections(predictor, share))
    return np.log(level) * constant - offset


@program
def _projections(predictor: Predictor, share: Array) -> tuple[Array, Array]:
    return predictor.columns @ share, predictor.columns @ (share * predictor.offset)
