"""The columns that a formula names, and how it uses them."""

import ast
import builtins
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS

from jaxmix.formula.vocabulary import FUNCTIONS, parse_expression, python_name

# Quoted text, or a run of anything but spaces and operators.
WORD = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|[^][\s+*/:~(){}|,=<>^%!&`'"-]+""")


def needed_columns(factors: Iterable[Factor], available: list[str]) -> list[str]:
    """Every name that is neither called nor known, whether or not the data have it."""
    # formulaic's own list leaves out the arguments of `scale`, `bs` and other stateful transforms.
    names: list[str] = []
    for factor in factors:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            names.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            known = {*TRANSFORMS, *FUNCTIONS, *dir(builtins)}.difference(available)
            spelt = {python_name(name): name for name in available}
            names += [spelt.get(name, name) for name in _names_in(factor.expr) if name not in known]
    return list(dict.fromkeys(names))


def column_roles(factors: Iterable[Factor]) -> dict[str, set[str]]:
    """How each name is used: as the `"labels"` of `C`, in `"logic"`, or as a `"number"`."""
    roles = defaultdict(set)
    for factor in factors:
        if factor.eval_method is not Factor.EvalMethod.PYTHON:
            roles[python_name(factor.expr)].add("number")
            continue
        tree, aliases = parse_expression(factor.expr)
        for parent in ast.walk(ast.Expression(tree)):
            is_labels = isinstance(parent, ast.Call) and ast.unparse(parent.func) == "C"
            is_logic = isinstance(getattr(parent, "op", None), ast.BitAnd | ast.BitOr | ast.Invert)
            for node in ast.iter_child_nodes(parent):
                if isinstance(node, ast.Name):
                    role = "labels" if is_labels else "logic" if is_logic else "number"
                    roles[python_name(aliases.get(node.id, node.id))].add(role)
    return roles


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


def _names_in(expression: str) -> list[str]:
    tree, aliases = parse_expression(expression)
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    quoted = [ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Q"]
    return [aliases.get(name, name) for name in names] + quoted


def unmarked_columns(factors: list[Factor], available: list[str]) -> list[str]:
    """Those that the formula does not itself treat as labels."""
    unmarked = (f for f in factors if not re.search(r"^C\(|[=!]=|isin", f.expr))
    return needed_columns(unmarked, available)
