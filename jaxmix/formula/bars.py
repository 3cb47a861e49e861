"""Group terms such as `(1 + x | g)`, which are cut out before formulaic parses the rest."""

from typing import NamedTuple

from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Token

PLACEHOLDER = "__group_term_{}__"


class Bar(NamedTuple):
    """The text on either side of a bar."""

    effects: str
    groups: str
    is_correlated: bool


def cut_bars(formula: str) -> tuple[str, dict[str, Bar]]:
    """The formula with a name in place of each group term, and the terms by those names."""
    bars: dict[str, Bar] = {}
    opened: list[tuple[int, Token | None]] = []  # each open bracket's place, and the bar inside it
    pieces, copied = [], 0
    for token in tokenize(formula):
        if token.kind is Token.Kind.OPERATOR and "|" in token.token:
            if not opened or any(bar for _, bar in opened) or token.token not in ("|", "||"):
                raise ValueError(
                    f"Write each group term in its own brackets, as in `(1 | g)`: `{formula}`."
                )
            opened[-1] = opened[-1][0], token
        elif token.kind is Token.Kind.CONTEXT and token.token in "([":
            opened.append((token.source_start, None))
        elif token.kind is Token.Kind.CONTEXT and opened:
            start, bar = opened.pop()
            if bar:
                name = PLACEHOLDER.format(len(bars))
                effects = formula[start + 1 : bar.source_start]
                groups = formula[bar.source_end + 1 : token.source_start]
                bars[name] = Bar(effects.strip(), groups.strip(), bar.token == "|")
                pieces += [formula[copied:start], f" {name} "]
                copied = token.source_end + 1
    return "".join([*pieces, formula[copied:]]), bars
