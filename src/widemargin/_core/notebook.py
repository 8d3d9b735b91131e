"""HTML for notebooks. Every text is escaped and cut short, and no colour is set, so any theme can show it."""

from collections.abc import Iterable, Sequence
from html import escape

from .text import cell_text, printable

_MOST_LINES, _LONGEST_CELL, _LONGEST_TEXT = 30, 80, 1000


def html_block(heading: str, *parts: str) -> str:
    """`parts` are HTML. The classes keep MathJax from reading the text between two dollar signs as a formula."""
    title = f"<p><strong>{_escaped(heading, _LONGEST_TEXT)}</strong></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{title}{"".join(parts)}</div>'


def html_paragraphs(texts: Iterable[str]) -> str:
    return "".join(f'<p style="max-width:50em">{_escaped(text, _LONGEST_TEXT)}</p>' for text in texts)


def html_table(lines: Sequence[Sequence[object]], last: Sequence[Sequence[object]] = ()) -> str:
    """The first line is the header. Lines past the limit are only counted, but those in `last` are always shown."""
    header, *body = lines
    rows = [_row("td", line) for line in body[:_MOST_LINES]]
    if len(body) > _MOST_LINES:
        rows.append(_row("td", [f"... and {len(body) - _MOST_LINES:,} more", *[""] * (len(header) - 1)]))
    rows += [_row("td", line) for line in last]
    style = "border-collapse:collapse;margin:0 0 1em;font-variant-numeric:tabular-nums"
    return f'<table style="{style}"><thead>{_row("th", header)}</thead><tbody>{"".join(rows)}</tbody></table>'


def _row(tag: str, line: Sequence[object]) -> str:
    style = "padding:.2em .7em" + ";border-bottom:1px solid" * (tag == "th")
    cells = (
        f'<{tag} style="text-align:{"right" if place else "left"};{style}">'
        f"{_escaped(cell_text(cell), _LONGEST_CELL)}</{tag}>"
        for place, cell in enumerate(line)
    )
    return f"<tr>{''.join(cells)}</tr>"


def _escaped(text: str, longest: int) -> str:
    return escape(printable(text if len(text) <= longest else text[: longest - 3] + "..."))
