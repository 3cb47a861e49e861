"""A fit as the record that a file holds, and back. `schema.py` lists the record's fields."""

from typing import Any

import pandas as pd

from jaxmix.analysis.digest import Digest
from jaxmix.analysis.effect_errors import EffectErrors
from jaxmix.analysis.fitted import Fitted
from jaxmix.estimate.basis import Basis
from jaxmix.estimate.results import Coefficients, Estimate, GroupEstimate
from jaxmix.estimate.search.loop import Status
from jaxmix.formula.grouping import GroupEncoder
from jaxmix.formula.rows import Weights
from jaxmix.formula.specification import Specification
from jaxmix.formula.tables.columns import ColumnType
from jaxmix.model.families import FAMILIES, Family, Zeros, find_family
from jaxmix.model.regression import CountRegression
from jaxmix.storage import schema
from jaxmix.storage.formulas import Record, of_encoder, of_expression, to_encoder, to_expression


def to_record(fitted: Fitted) -> Record:
    errors = fitted.digest.effect_errors
    return {
        "specification": _of_specification(fitted.specification),
        "estimate": _of_estimate(fitted.estimate),
        "digest": _of(
            fitted.digest, schema.DIGEST, effect_errors=errors and _of(errors, schema.EFFECT_ERRORS)
        ),
    }


def from_record(record: Record) -> Fitted:
    """Raises `UnknownCode` unless every expression is known. None is evaluated."""
    specification, errors = (
        _to_specification(record["specification"]),
        record["digest"]["effect_errors"],
    )
    digest = Digest(**record["digest"] | {"effect_errors": errors and EffectErrors(**errors)})
    return Fitted(specification, _to_estimate(record["estimate"], specification), digest, None)


def _of(value: Any, fields: tuple[str, ...], **converted: Any) -> Record:
    """Each field is the attribute of its name, unless it is given."""
    return {name: converted[name] if name in converted else getattr(value, name) for name in fields}


def _of_specification(specification: Specification) -> Record:
    assert specification.response is not None
    groups = [
        _of(x, schema.GROUPING, levels=x.levels.tolist(), effects=[*map(of_encoder, x.effects)])
        for x in specification.groups
    ]
    return _of(
        specification,
        schema.SPECIFICATION,
        response=of_expression(specification.response),
        weighting=list(specification.weighting),
        family=_of_family(specification.family),
        types={name: list(x) for name, x in specification.types.items()},
        encoders={part: of_encoder(x) for part, x in specification.encoders.items()},
        groups=groups,
    )


def _to_specification(stored: Record) -> Specification:
    def grouping(x: Record) -> GroupEncoder:
        levels, effects = pd.Index(x["levels"]).set_names(x["by"]), map(to_encoder, x["effects"])
        return GroupEncoder(**x)._replace(levels=levels, effects=tuple(effects))

    family, zeros = stored["family"]
    rebuilt: Record = {
        "response": to_expression(stored["response"]),
        "weighting": Weights(*stored["weighting"]),
        "family": find_family(family, Zeros[zeros]),
        "encoders": {part: to_encoder(x) for part, x in stored["encoders"].items()},
        "groups": tuple(map(grouping, stored["groups"])),
        "types": {name: ColumnType(*x) for name, x in stored["types"].items()},
    }
    return Specification(**stored | rebuilt)


def _of_estimate(estimate: Estimate) -> Record:
    parts = estimate.parts.items()
    return _of(
        estimate,
        schema.ESTIMATE,
        model=estimate.model.coef,
        parts={part: _of(x, schema.PART, basis=_of(x.basis, schema.BASIS)) for part, x in parts},
        groups=[_of(x, schema.GROUP, covariance=x.covariance.matrix) for x in estimate.groups],
        status=estimate.status.name,
    )


def _to_estimate(stored: Record, specification: Specification) -> Estimate:
    groups = tuple(
        GroupEstimate(**x | {"covariance": encoder.covariance.with_matrix(x["covariance"])})
        for x, encoder in zip(stored["groups"], specification.groups, strict=True)
    )
    covariances, parts = tuple(group.covariance for group in groups), stored["parts"].items()
    rebuilt: Record = {
        "model": CountRegression(specification.family, stored["model"], covariances),
        "parts": {part: Coefficients(**x | {"basis": Basis(**x["basis"])}) for part, x in parts},
        "groups": groups,
        "status": Status[stored["status"]],
    }
    return Estimate(**stored | rebuilt, by_row=None)


def _of_family(family: Family) -> list[str]:
    for name, known in FAMILIES.items():
        if (known.mixture, known.power) == (family.mixture, family.power):
            return [name, family.zeros.name]
    raise ValueError(
        f"A fit of your own family `{family.name}` cannot be saved: loading it would run its code."
    )
