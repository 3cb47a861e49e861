"""The observations that a check looks at, with one draw of their group effects.

Redrawing the effects for each simulation would hide a wrong law among them. Keeping their estimates
would raise false alarms in small groups. One draw from their law given the data does neither.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxmix.analysis.checks.replicates import Cases
from jaxmix.analysis.fitted import Fitted
from jaxmix.formula.observed import Observed, label_codes, observe, other_labels
from jaxmix.likelihood.effect_draws import draw_shifts
from jaxmix.model.groups import same_partition


def gather(
    fitted: Fitted, data: Any, by: str | Sequence[str] | None, key: PRNGKeyArray
) -> tuple[Cases, list[str]]:
    """The cases, and the names of their groupings: the model's come first."""
    specification, model = fitted.specification, fitted.estimate.model
    if data is None:
        data, observed = (
            fitted.source.data,
            Observed(
                fitted.design, list(range(len(specification.groups))), fitted.source.positions
            ),
        )
    else:
        observed = observe(specification, data)
    design, order, positions = observed
    linear = {
        part: model.coef[part] @ columns + offset
        for part, (columns, offset) in design.predictors.items()
    }
    if design.groups:
        own = dataclasses.replace(model, group_factors=tuple(model.group_factors[i] for i in order))
        linear["mean"] += np.asarray(draw_shifts(key, own, design))

    codes = {
        specification.groups[i].name: g.codes for i, g in zip(order, design.groups, strict=True)
    }
    asked = [by] if isinstance(by, str) else list(by or ())
    names = [name for name in asked + other_labels(specification, data) if name not in codes]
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
    columns = fitted.estimate.parts["mean"].errors @ design.predictors["mean"].columns
    mean = np.asarray(model.family.law(linear).mean)
    stacked = np.array(list(codes.values()), int).reshape(len(codes), len(design.count))
    return Cases(design.count[copies], linear, mean, columns[:, copies], stacked[:, copies]), list(
        codes
    )
