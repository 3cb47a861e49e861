"""The parts of a formula, and the columns that each needs."""

import ast
import builtins
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from formulaic import Formula, SimpleFormula, StructuredFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names

# Functions that R's formulas know and formulaic's do not.
FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "sin", "cos")}


class Terms(NamedTuple):
    """One side of a formula."""

    fixed: SimpleFormula
    offsets: tuple[Factor, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        return [*(factor for term in self.fixed for factor in term.factors), *self.offsets]


def parse_model(formula: str, available: list[str]) -> tuple[Factor, Terms]:
    """The response and the right-hand side."""
    parsed = _parse(formula, available)
    sides = (
        (parsed.lhs, parsed.rhs)
        if isinstance(parsed, StructuredFormula) and "lhs" in parsed
        else ()
    )
    if not sides or not all(isinstance(side, SimpleFormula) for side in sides):
        raise ValueError(f"The formula must have the form `count ~ terms`, but is `{formula}`.")
    responses = [factor for term in sides[0] for factor in term.factors]
    if len(responses) != 1:
        raise ValueError(
            f"The formula needs one response. For a sum, write `I(a + b)`: `{formula}`."
        )
    return responses[0], _split_offsets(sides[1], formula)


def parse_side(formula: str, available: list[str]) -> Terms:
    """A formula with no response, such as that of the dispersion."""
    parsed = _parse(formula, available)
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(
            f"A formula for the zeros or the dispersion has the form `~ terms`, not `{formula}`."
        )
    return _split_offsets(parsed, formula)


def needed_columns(factors: Iterable[Factor], available: list[str]) -> list[str]:
    """Every name that is neither called nor known, whether or not the data have it."""
    # formulaic's own list leaves out the arguments of `scale`, `bs` and other stateful transforms.
    names: list[str] = []
    for factor in factors:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            names.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            known = {*TRANSFORMS, *FUNCTIONS, *dir(builtins)}.difference(available)
            names += [name for name in _names_in(factor.expr) if name not in known]
    return list(dict.fromkeys(names))


def _parse(formula: str, available: list[str]) -> Formula:
    if not isinstance(formula, str):
        raise TypeError(
            f"A formula must be a string, such as 'y ~ x', not {type(formula).__name__}."
        )
    try:
        return Formula.from_spec(formula, context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read the formula `{formula}`: {error}") from None


def _split_offsets(side: SimpleFormula, formula: str) -> Terms:
    fixed, offsets = [], []
    for term in side:
        if not any(map(_is_offset, term.factors)):
            fixed.append(term)
        elif len(term.factors) == 1:
            inside = term.factors[0].expr.removeprefix("offset")[1:-1]
            offsets.append(Factor(inside, eval_method="python"))
        else:
            raise ValueError(f"An offset has no coefficient, so it cannot interact: `{term}`.")
    if not fixed:
        raise ValueError(f"`{formula}` has no coefficient to estimate. For an intercept, add `1`.")
    return Terms(SimpleFormula(fixed), tuple(offsets))


def _is_offset(factor: Factor) -> bool:
    return factor.eval_method is Factor.EvalMethod.PYTHON and factor.expr.startswith("offset(")


def _names_in(expression: str) -> list[str]:
    aliases: dict[str, str] = {}
    nodes = list(ast.walk(ast.parse(sanitize_variable_names(expression, {}, aliases), mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    quoted = [ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Q"]
    return [aliases.get(name, name) for name in names] + quoted


def alone(factor: Factor) -> SimpleFormula:
    """The formula whose one column is this factor."""
    return SimpleFormula([Term([factor])])
