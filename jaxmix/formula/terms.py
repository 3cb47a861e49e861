"""A formula's text to its parts: the response, fixed terms, offsets and group terms."""

import keyword
import re
from typing import NamedTuple

from formulaic import Formula, SimpleFormula, StructuredFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term

from jaxmix.formula.bars import PLACEHOLDER, Bar, cut_bars
from jaxmix.formula.names import WORD


class GroupTerm(NamedTuple):
    """`(effects | by)`, where the columns in `by` together name a level."""

    effects: SimpleFormula
    by: tuple[str, ...]
    is_correlated: bool


class Terms(NamedTuple):
    """One side of a formula."""

    fixed: SimpleFormula
    offsets: tuple[Factor, ...] = ()
    groups: tuple[GroupTerm, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        formulas = self.fixed, *(group.effects for group in self.groups)
        return [
            *(factor for formula in formulas for term in formula for factor in term.factors),
            *self.offsets,
        ]


CONSTANT = Terms(SimpleFormula([Term([Factor("1", eval_method="literal")])]))


def parse_model(formula: str, available: list[str], has_response: bool) -> tuple[Factor, Terms]:
    """The response and the right-hand side."""
    parsed, bars = _parse(formula, available)
    if not has_response:
        if not isinstance(parsed, SimpleFormula):
            raise ValueError(
                f"With many responses the formula has the form `~ terms`, not `{formula}`."
            )
        return Factor("0", eval_method="literal"), _sort_terms(parsed, bars, formula)
    if not isinstance(parsed, StructuredFormula):
        raise ValueError(f"The formula must have the form `count ~ terms`, but is `{formula}`.")
    responses = [factor for term in parsed.lhs for factor in term.factors]
    if len(responses) != 1:
        raise ValueError(
            f"The formula needs one response. For a sum, write `I(a + b)`: `{formula}`."
        )
    return responses[0], _sort_terms(parsed.rhs, bars, formula)


def parse_side(formula: str, available: list[str]) -> Terms:
    """A formula with no response and no groups, such as that of the dispersion."""
    parsed, bars = _parse(formula, available)
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(
            f"A formula for the zeros or the dispersion has the form `~ terms`, not `{formula}`."
        )
    if bars:
        raise ValueError(
            f"Group effects enter only the mean, not the zeros or the dispersion: `{formula}`."
        )
    return _sort_terms(parsed, bars, formula)


def _parse(formula: str, available: list[str]) -> tuple[Formula, dict[str, Bar]]:
    if not isinstance(formula, str):
        raise TypeError(
            f"A formula must be a string, such as 'y ~ x', not {type(formula).__name__}."
        )
    # Neither Python nor formulaic reads a name with a dot or a combining mark as one.
    odd = {
        name for name in available if re.search(r"\W", name) and not re.fullmatch(r"[\d.]*", name)
    }
    try:
        plain, bars = cut_bars(WORD.sub(lambda m: f"`{m[0]}`" if m[0] in odd else m[0], formula))
        # `.` stands for the columns that are not groups.
        groups = {name.strip("`") for bar in bars.values() for name in WORD.findall(bar.groups)}
        context = {"__formulaic_variables_available__": [x for x in available if x not in groups]}
        return Formula.from_spec(plain, context=context), bars
    except (FormulaicError, SyntaxError) as error:
        # The later lines are the formula again, in a terminal's colours.
        reason = re.sub(PLACEHOLDER.format(r"\d+"), "(… | …)", str(error).splitlines()[0])
        bare = [
            x for x in available if " " in x.strip() and x in formula and f"`{x}`" not in formula
        ]
        hint = f" Put the name `{bare[0]}` in backticks." if bare else ""
        for name in filter(keyword.iskeyword, {*available} & {*re.findall(r"\w+", formula)}):
            hint = f" `{name}` is a word of Python's: inside a call, write `Q({name!r})`."
        raise ValueError(f"Cannot read the formula `{formula}`: {reason}{hint}") from None


def _sort_terms(side: SimpleFormula, bars: dict[str, Bar], formula: str) -> Terms:
    fixed, offsets, groups = [], [], []
    for term in side:
        first = term.factors[0]
        if not any(_is_offset(factor) or factor.expr in bars for factor in term.factors):
            fixed.append(term)
        elif len(term.factors) > 1:
            raise ValueError(
                f"An offset or a group term cannot interact with another term: `{formula}`."
            )
        elif first.expr in bars:
            groups += _group_terms(bars[first.expr])
        else:
            offsets.append(Factor(first.expr.removeprefix("offset")[1:-1], eval_method="python"))
    written = sum(token.token.startswith("offset(") for token in tokenize(formula))
    if len(offsets) < written or not {*bars} <= {term.factors[0].expr for term in side}:
        raise ValueError(
            f"An offset or a group term can only be added, and only once: `{formula}`."
        )
    if not fixed:
        raise ValueError(f"`{formula}` has no coefficient to estimate. For an intercept, add `1`.")
    return Terms(SimpleFormula(fixed), tuple(offsets), tuple(groups))


def _group_terms(bar: Bar) -> list[GroupTerm]:
    """`a/b` is two terms, for `a` and `a:b`."""
    effects, _ = _parse(f"~ {bar.effects}", [])
    factors, _ = _parse(f"0 + {bar.groups or 0}", [])
    by = [factor for term in factors for factor in term.factors]
    if (
        not effects
        or "." in bar.effects.split()
        or any(_is_offset(factor) for term in effects for factor in term.factors)
    ):
        raise ValueError(
            f"Left of a bar stand the effects that vary, such as `1 + x`, not `{bar.effects}`."
        )
    if not by or any(factor.eval_method is not Factor.EvalMethod.LOOKUP for factor in by):
        raise ValueError(
            f"Right of a bar stand names of columns, such as `g` or `a/b`, not `{bar.groups}`."
        )
    return [
        GroupTerm(effects, tuple(f.expr for f in term.factors), bar.is_correlated)
        for term in factors
    ]


def _is_offset(factor: Factor) -> bool:
    return factor.eval_method is Factor.EvalMethod.PYTHON and factor.expr.startswith("offset(")


def alone(factor: Factor) -> SimpleFormula:
    """The formula whose one column is this factor."""
    return SimpleFormula([Term([factor])])
