"""Text and tables that read well both in a terminal and in a notebook."""

import abc
import html
import textwrap
from collections.abc import Sequence
from typing import NamedTuple, Self

WIDTH = 88


class Table(NamedTuple):
    """Rows of text. The first column holds their labels; with no header, all cells are text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Report(str):
    """A title, then paragraphs and tables. It is its own plain text, and shows as HTML."""

    _html: str

    @classmethod
    def of(cls, title: str, blocks: Sequence[str | Table]) -> Self:
        report = cls("\n\n".join([f"{title}\n{'=' * len(title)}", *map(_as_text, blocks)]))
        report._html = f"<div><h4>{html.escape(title)}</h4>{''.join(map(_as_html, blocks))}</div>"
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


class Printable(abc.ABC):
    """An object that shows as its report."""

    @abc.abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def short(x: float) -> str:
    """Three digits, or all those before the point."""
    return f"{x:,.0f}" if 1000 <= abs(x) < 1e7 else f"{x:.3g}"


def number(x: float) -> str:
    return f"{x:.4f}" if x == 0 or 1e-3 <= abs(x) < 1e5 else f"{x:.2e}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else f"{p:.4f}"


def _as_text(block: str | Table) -> str:
    if isinstance(block, str):
        return textwrap.fill(block, WIDTH)
    rows = [block.header, *block.rows] if block.header else block.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    align = str.rjust if block.header else str.ljust
    lines = ([row[0].ljust(widths[0]), *map(align, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def _as_html(block: str | Table) -> str:
    if isinstance(block, str):
        return f"<p>{_escape(block)}</p>"
    side = "right" if block.header else "left"

    def line(cells: Sequence[str], tag: str) -> str:
        label = f'<th style="text-align: left">{_escape(cells[0])}</th>'
        rest = (f'<{tag} style="text-align: {side}">{_escape(cell)}</{tag}>' for cell in cells[1:])
        return f"<tr>{label}{''.join(rest)}</tr>"

    head = f"<thead>{line(block.header, 'th')}</thead>" if block.header else ""
    return f"<table>{head}<tbody>{''.join(line(row, 'td') for row in block.rows)}</tbody></table>"


def _escape(text: str) -> str:
    # Notebooks typeset whatever stands between two dollar signs in one element.
    return html.escape(text).replace("$", "<span>$</span>")
