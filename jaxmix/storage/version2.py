"""A record of format version 2, as one of version 3."""

import numpy as np

from jaxmix.analysis.effect_errors import as_dense, as_sparse
from jaxmix.effects.covariances.unstructured import Unstructured
from jaxmix.storage import schema
from jaxmix.storage.formulas import Record


def upgrade(record: Record) -> Record:
    specification, estimate, digest = (record[x] for x in ("specification", "estimate", "digest"))
    pairs = zip(specification["groups"], estimate["groups"], strict=True)
    groupings = [x | {"part": "mean", "blocks": tuple(own["factor"][1])} for x, own in pairs]
    groups = [x | {"covariance": Unstructured(*x["factor"]).matrix} for x in estimate["groups"]]
    specification = specification | {
        "groups": groupings,
        "weighting": [specification["freq_weights"], None],
    }
    estimate = estimate | {
        "integrator": "adaptive quadrature"
        if estimate["nodes"]
        else "Laplace's method" * bool(groups),
        "error": None,
        "is_restricted": False,
        "parts": {part: _only(x, schema.PART) for part, x in estimate["parts"].items()},
        "groups": [_only(x, schema.GROUP) for x in groups],
    }
    errors = digest.get("effect_errors")
    return {
        "specification": _only(specification, schema.SPECIFICATION),
        "estimate": _only(estimate, schema.ESTIMATE),
        "digest": {"signature": None} | digest | {"effect_errors": errors and _errors(*errors)},
    }


def _only(record: Record, fields: tuple[str, ...]) -> Record:
    return {name: record[name] for name in fields}


def _errors(moves: tuple, parents: tuple, curvature: tuple) -> Record:
    """Its chain came first, and had all its coupling in the levels of the innermost grouping."""
    line, lines, crossed = curvature
    rest, coupling = as_dense(lines), []
    for depth, own in enumerate(moves[: len(parents)]):
        if depth:
            children, rest = rest, np.zeros((len(own), *rest.shape[1:]))
            np.add.at(rest, parents[depth - 1], children)
        coupling.append(as_sparse(rest[:, : own.shape[1]]))
        rest = rest[:, own.shape[1] :]
    is_crossed = len(parents) < len(moves)
    return {
        "moves": moves,
        "chain": tuple(range(len(parents))),
        "parents": parents[:-1],
        "line": line,
        "coupling": coupling if is_crossed else [],
        "crossed": crossed if is_crossed else None,
    }
