"""The columns that a formula names, and how it uses them."""

import ast
import builtins
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS

from jaxmix.formula.vocabulary import FUNCTIONS, parse_expression, python_name

# Quoted text, or a run of anything but spaces and operators.
WORD = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|[^][\s+*/:~(){}|,=<>^%!&`'"-]+""")
# NumPy's functions and pandas' methods that give booleans.
PREDICATE = re.compile(r"is\w+|logical_\w+|notna|between|contains|startswith|endswith|(full)?match")


def needed_columns(factors: Iterable[Factor], available: list[str]) -> list[str]:
    """Every name that is neither called nor known, whether or not the data have it."""
    # formulaic's own list leaves out the arguments of `scale`, `bs` and other stateful transforms.
    known = {*TRANSFORMS, *FUNCTIONS, *dir(builtins)}.difference(available)
    spelt = {python_name(name): name for name in available}
    names: list[str] = []
    for factor in factors:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            names.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            names += [spelt.get(name, name) for name, _ in _uses(factor.expr) if name not in known]
    return list(dict.fromkeys(names))


def column_roles(factors: Iterable[Factor]) -> dict[str, set[str]]:
    """How each name is used: as `"labels"`, in `"logic"`, or as a `"number"`."""
    roles = defaultdict(set)
    for factor in factors:
        is_code = factor.eval_method is Factor.EvalMethod.PYTHON
        for name, role in _uses(factor.expr) if is_code else [(factor.expr, "number")]:
            roles[python_name(name)].add(role)
    return roles


def unmarked_columns(factors: list[Factor], available: list[str]) -> list[str]:
    """Those that the formula does not itself treat as labels."""
    factors = [factor for factor in factors if not factor.expr.startswith("C(")]
    roles = column_roles(factors)
    return [x for x in needed_columns(factors, available) if roles[python_name(x)] != {"labels"}]


def check_sums(factors: list[Factor]) -> None:
    """Refuse a sum of two conditions, which NumPy would take for their `or`."""
    logical = {name for name, roles in column_roles(factors).items() if "logic" in roles}
    for factor in (f for f in factors if f.eval_method is Factor.EvalMethod.PYTHON):
        tree, aliases = parse_expression(factor.expr)
        sums = (x for x in ast.walk(tree) if isinstance(x, ast.BinOp) and isinstance(x.op, ast.Add))
        if any(all(_is_condition(y, aliases, logical) for y in (x.left, x.right)) for x in sums):
            raise ValueError(
                f"`{factor}` adds conditions (comparisons, or columns used with `&`, `|` or `~`), "
                "for which NumPy has True + True = True. To count them, put `1 * ` before the "
                "first; for either of them, write `|`."
            )


def check_names(formula: str, names: Iterable[object]) -> None:
    """Refuse a column that the formula would use, but that formulaic would lose."""
    words = WORD.findall(formula)
    for name in names:
        is_used = "." in words or f"`{name}`" in words or (name == "Intercept" and name in words)
        if is_used and (name in ("1", "Intercept") or not isinstance(name, str)):
            raise ValueError(
                f"A formula cannot use a column named {name!r}. Rename it, as with `add_prefix('x')`."
            )


def check_stand_ins(factors: list[Factor], available: list[str]) -> None:
    """formulaic files what a transform learns under `a_b` for `a b`, and loses it if that is taken."""
    stand_ins = Counter(re.sub(r"\W", "_", name) for name in needed_columns(factors, available))
    for factor in (f for f in factors if f.eval_method is Factor.EvalMethod.PYTHON):
        for name, uses in Counter(re.findall("`(.*?)`", factor.expr)).items():
            if not name.isidentifier() and max(uses, stand_ins[re.sub(r"\W", "_", name)]) > 1:
                raise ValueError(
                    f"In `{factor}`, the name `{name}` cannot be told from another use of it, or from "
                    "one that differs only in punctuation. Rename it with letters, digits and `_`."
                )


@functools.lru_cache(maxsize=1024)
def _uses(expression: str) -> tuple[tuple[str, str], ...]:
    """Each name that is not called, with its role."""
    tree, aliases = parse_expression(expression)
    return tuple(
        (name, _role_under(parent))
        for parent in ast.walk(ast.Expression(tree))
        for node in ast.iter_child_nodes(parent)
        if node is not getattr(parent, "func", None) and (name := _column(node, aliases))
    )


def _column(node: ast.AST, aliases: dict[str, str]) -> str | None:
    match node:
        case ast.Name(name):
            return aliases.get(name, name)
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name)), *_]):
            return name
    return None


def _is_condition(node: ast.AST, aliases: dict[str, str], logical: set[str]) -> bool:
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return all(_is_condition(x, aliases, logical) for x in (left, right))
        case ast.Call(ast.Attribute(attr=name)):
            return bool(PREDICATE.fullmatch(name))
    is_logical = python_name(_column(node, aliases) or "") in logical
    return is_logical or isinstance(node, ast.Compare) or _role_under(node) == "logic"


def _role_under(parent: ast.AST) -> str:
    match parent:
        case ast.Compare(comparators=[ast.Constant(int() | float())]):
            return "number"
        case ast.Call(ast.Name("C")) | ast.Compare(ops=[ast.Eq() | ast.NotEq()]):
            return "labels"
        case ast.Attribute(attr="isin" | "str" | "dt") | ast.Call(ast.Attribute(attr="isin")):
            return "labels"
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(ast.Invert()):
            return "logic"
    return "number"
