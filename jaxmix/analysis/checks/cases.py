"""The observations that a check looks at, with one draw of their group effects.

Redrawing the effects for each simulation would hide a wrong law among them. Keeping their estimates
would raise false alarms in small groups. One draw from their law given the data does neither.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmix.analysis.checks.replicates import Cases
from jaxmix.analysis.fitted import Fitted
from jaxmix.analysis.prediction import expected_counts, is_determined
from jaxmix.effects.terms.grouping import same_partition
from jaxmix.formula.observed import label_codes, other_labels, read_rows, with_own_groups
from jaxmix.likelihood.effect_draws import draw_effects
from jaxmix.model.padding import grown, own_levels, padded_width, with_padding


class Gathered(NamedTuple):
    cases: Cases
    groupings: list[str]  # the model's come first
    held_out: float  # the observations for each one fitted, or 0 if they are the fitted ones
    effects: dict[str, np.ndarray]  # the first standard effect of each of the model's groupings


def gather(
    fitted: Fitted, data: Any, by: str | Sequence[str] | None, key: PRNGKeyArray
) -> Gathered:
    specification, model = fitted.specification, fitted.estimate.model
    asked = [by] if isinstance(by, str) else [] if by is None else by
    if not isinstance(asked, list | tuple) or not all(isinstance(name, str) for name in asked):
        raise TypeError("`by` must be the name of a column, or a list of names.")
    if data is None:
        data, positions = fitted.source.data, fitted.source.positions
        design = fitted.design
    else:
        design, new, positions = read_rows(specification, data)
        design = with_own_groups(specification, design, new)
    linear = model.linear(design.predictors)
    if unknown := np.sum(~is_determined(fitted, design.predictors, linear) & (design.weight > 0)):
        raise ValueError(
            f"The fit cannot predict {unknown} of these rows, which depend on an aliased coefficient. "
            "Leave them out."
        )
    drawn = (
        own_levels(draw_effects(key, *with_padding(model, design.unweighted())), design)
        if design.terms
        else ()
    )
    linear = model.linear(design.predictors, design.terms, drawn)
    groups = list(zip(specification.groups, design.terms, drawn, strict=True))
    effects = {encoder.name: x[:, 0] for encoder, _, x in groups}
    codes = {encoder.factor_name: term.codes for encoder, term, _ in groups}
    names = [name for name in [*asked, *other_labels(specification, data)] if name not in codes]
    copies = design.copies()
    for name, own_codes in label_codes(data, names, positions).items():
        sizes = np.bincount(own_codes[copies][own_codes[copies] >= 0], minlength=1)
        if len(sizes) > 1 and sizes.max() > 1:
            # A column may repeat a grouping already listed, as `brood` does `location:brood`.
            if name in asked or not any(
                same_partition(own_codes, other) for other in codes.values()
            ):
                codes[name] = own_codes
        elif name in asked:
            raise ValueError(
                f"`{name}` must have several levels, some with more than one row, to be checked."
            )

    linear = {part: np.broadcast_to(x, design.count.shape)[copies] for part, x in linear.items()}
    errors = fitted.estimate.parts["mean"].errors
    errors = grown(errors, padded_width(len(errors), len(copies)))
    columns = errors @ design.predictors["mean"].columns
    mean = expected_counts(model.family, linear)
    stacked = np.array(list(codes.values()), int).reshape(len(codes), len(design.count))
    cases = Cases(design.count[copies], linear, mean, columns[:, copies], stacked[:, copies])
    held_out = 0 if fitted.was_fitted_to(design) else len(copies) / fitted.nobs
    return Gathered(cases, list(codes), held_out, effects)
