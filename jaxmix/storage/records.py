"""A fit as the record that a file holds, and back. A change to any field needs a new format version."""

from typing import Any

import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.parser.types import Factor, Term

from jaxmix.analysis.digest import Digest
from jaxmix.analysis.fitted import Fitted
from jaxmix.estimate.basis import Basis
from jaxmix.estimate.estimator import Estimate
from jaxmix.estimate.loop import Status
from jaxmix.estimate.readout import Coefficients, GroupEstimate
from jaxmix.formula.encoding import Encoder
from jaxmix.formula.grouping import GroupEncoder
from jaxmix.formula.matrices import fitted_levels, restored_spec
from jaxmix.formula.names import needed_columns
from jaxmix.formula.specification import Specification
from jaxmix.formula.vocabulary import unknown_part
from jaxmix.model.families import FAMILIES, Family, Zeros, find_family
from jaxmix.model.groups import GroupFactor
from jaxmix.model.regression import CountRegression

Record = dict[str, Any]


class UnknownCode(ValueError):
    """A formula has a part that could do anything."""


def to_record(fitted: Fitted) -> Record:
    specification, estimate = fitted.specification, fitted.estimate
    return {
        "specification": specification._asdict()
        | {
            "response": _of_factor(specification.response),
            "family": _of_family(specification.family),
            "encoders": {part: _of_encoder(x) for part, x in specification.encoders.items()},
            "groups": [
                {"by": g.by, "levels": g.levels.tolist(), "effects": [*map(_of_encoder, g.effects)]}
                for g in specification.groups
            ],
        },
        "estimate": estimate._asdict()
        | {
            "model": estimate.model.coef,
            "parts": {
                part: x._asdict() | {"basis": x.basis._asdict()}
                for part, x in estimate.parts.items()
            },
            "groups": [
                g._asdict() | {"factor": [g.factor.entries, g.factor.blocks]}
                for g in estimate.groups
            ],
            "by_row": None,
            "status": estimate.status.name,
        },
        "digest": {name: getattr(fitted.digest, name) for name in Digest._fields},
    }


def from_record(record: Record) -> Fitted:
    """Raises `UnknownCode` unless every expression is known. None is evaluated."""
    specification, stored = _to_specification(record["specification"]), record["estimate"]
    groups = tuple(
        GroupEstimate(**g | {"factor": GroupFactor(*g["factor"])}) for g in stored["groups"]
    )
    rebuilt = {
        "model": CountRegression(
            specification.family, stored["model"], tuple(group.factor for group in groups)
        ),
        "parts": {
            part: Coefficients(**x | {"basis": Basis(**x["basis"])})
            for part, x in stored["parts"].items()
        },
        "groups": groups,
        "status": Status[stored["status"]],
    }
    return Fitted(specification, Estimate(**stored | rebuilt), Digest(**record["digest"]), None)


def _to_specification(stored: Record) -> Specification:
    columns, (family, zeros) = list(stored["held_labels"]), stored["family"]
    groups = tuple(
        GroupEncoder(
            g["by"],
            pd.Index(g["levels"]).set_names(g["by"]),
            tuple(_to_encoder(x, columns) for x in g["effects"]),
        )
        for g in stored["groups"]
    )
    rebuilt = {
        "response": _to_factor(stored["response"], []),
        "family": find_family(family, Zeros[zeros]),
        "encoders": {part: _to_encoder(x, columns) for part, x in stored["encoders"].items()},
        "groups": groups,
    }
    return Specification(**stored | rebuilt)


def _of_family(family: Family) -> list[str]:
    for name, known in FAMILIES.items():
        if (known.mixture, known.power) == (family.mixture, family.power):
            return [name, family.zeros.name]
    raise ValueError(
        f"A fit of your own family `{family.name}` cannot be saved: loading it would run its code."
    )


def _of_encoder(encoder: Encoder) -> Record:
    offsets = [*map(_of_spec, encoder.offsets)]
    return encoder._asdict() | {"fixed": _of_spec(encoder.fixed), "offsets": offsets}


def _to_encoder(stored: Record, columns: list[str]) -> Encoder:
    offsets = tuple(_to_spec(x, columns) for x in stored["offsets"])
    rebuilt: Record = {"fixed": _to_spec(stored["fixed"], columns), "offsets": offsets}
    return Encoder(**stored | rebuilt)


def _of_spec(spec: ModelSpec) -> Record:
    terms = [[*map(_of_factor, term.factors)] for term in spec.formula]
    return {"terms": terms, "state": spec.transform_state, "levels": fitted_levels(spec)}


def _to_spec(stored: Record, columns: list[str]) -> ModelSpec:
    terms = [Term([_to_factor(x, columns) for x in term]) for term in stored["terms"]]
    return restored_spec(SimpleFormula(terms), stored["state"], stored["levels"])


def _of_factor(factor: Factor) -> list[str]:
    return [factor.expr, factor.eval_method.value]


def _to_factor(stored: list[str], columns: list[str]) -> Factor:
    factor = Factor(stored[0], eval_method=stored[1])
    if factor.eval_method is Factor.EvalMethod.PYTHON and (
        part := unknown_part(factor.expr, needed_columns([factor], columns))
    ):
        raise UnknownCode(
            f"its formula has `{part}`, which is not among the calls known to be safe"
        )
    return factor
