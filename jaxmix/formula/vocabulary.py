"""The functions of a formula, and the expressions that are known to do no more than call them."""

import ast
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names

from jaxmix.formula.frames import as_labels


def _categorical(data: Any, *args: Any, **options: Any) -> Any:
    return TRANSFORMS["C"](as_labels(pd.Series(data)), *args, **options)


# The first are those that R's formulas know and formulaic's do not.
FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "sin", "cos")}
FUNCTIONS["C"] = _categorical

# Each acts on one row at a time, given what it learnt. A ufunc's further arguments would be outputs.
_UFUNCS = {
    f"np.{name}": f.nin
    for name, f in vars(np).items()
    if isinstance(f, np.ufunc) and not f.signature
}
_UFUNCS |= dict.fromkeys(["exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p"], 1)
_UFUNCS |= dict.fromkeys(["abs", "cos", "sin", "sqrt", "I"], 1)
_UFUNCS |= {"np.where": 3, "np.clip": 3, "np.round": 2, "round": 2}
_STATEFUL = {"bs", "cc", "cr", "cs", "center", "poly", "scale", "standardize", "Q"}
_CONTRASTS = {f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")}
_CONTRASTS |= {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_CONSTANTS = {"np.pi", "np.e", "np.inf", *_CONTRASTS}
_STRUCTURE = ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple


def parse_expression(expression: str) -> tuple[ast.expr, dict[str, str]]:
    """Its tree, and the column that each stand-in for a name in backticks means."""
    aliases: dict[str, str] = {}
    return ast.parse(sanitize_variable_names(expression, {}, aliases), mode="eval").body, aliases


def unknown_part(expression: str, columns: Collection[str]) -> str | None:
    """The first part that is not one of these columns, a literal, an operator or a known call."""
    tree, aliases = parse_expression(expression)
    names = {python_name(name) for name in columns}
    names |= {alias for alias, name in aliases.items() if name in columns}
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call) and _is_known_call(node):
            pending += [*node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, _STRUCTURE):
            pending += [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        elif not isinstance(node, ast.Constant) and not (
            isinstance(node, ast.Name | ast.Attribute)
            and (ast.unparse(node) in _CONSTANTS or getattr(node, "id", None) in names)
        ):
            return ast.unparse(node)
    return None


def python_name(column: str) -> str:
    """Python reads some letters as others, such as the micro sign as a Greek mu."""
    return unicodedata.normalize("NFKC", column)


def _is_known_call(call: ast.Call) -> bool:
    name = ast.unparse(call.func)
    if name in _UFUNCS:
        return not call.keywords and len(call.args) <= _UFUNCS[name]
    if any(keyword.arg is None or keyword.arg.startswith("_") for keyword in call.keywords):
        return False
    if name in _STATEFUL:
        # formulaic pastes such a call's text into code, from which a quote could break out.
        return not {'"', "\\"} & set(ast.unparse(call))
    return name == "C" or name in _CONTRASTS
