"""Explanations as `explain` prints them, within a given width. Widths count a terminal's cells, not characters."""

import math
from collections.abc import Callable, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from .._core.text import printable
from .._inspection.families import innermost, lacks_dual_point
from .._prepare.explanations import RowExplanation
from .._prepare.model import PreparedModel

_DIGITS = 5
_MOST_CELLS = 30
_NARROWEST = 40
_GAP = "  "

Formatter = Callable[[float], str]


def describe_explanations(model: PreparedModel, explanations: list[RowExplanation], top: int, width: int) -> str:
    console = Console(width=max(width, _NARROWEST))
    return "\n\n".join("\n".join(_lines(model, each, top, console)) for each in explanations)


def _lines(model: PreparedModel, explanation: RowExplanation, top: int, console: Console) -> Iterator[str]:
    def wrapped(sentence: str, indent: str = _GAP) -> list[str]:
        lines = Text(printable(sentence)).wrap(console, width - len(indent))
        return [indent + line.plain.rstrip() for line in lines]

    to_text, width, estimator = _formatter(explanation), console.width, innermost(model.estimator)
    yield from wrapped(_heading(model, explanation, to_text), "")
    if explanation["remainder"] is None:
        yield from wrapped("With the L1 penalty the model is no sum of training rows, so only columns are named.")
    elif lacks_dual_point(estimator) and estimator._decision.is_linear:
        yield from wrapped("The training rows' votes stayed on the cluster, so only columns are named.")
    else:
        yield from _votes(model, explanation, to_text, width)
        if "cells" in explanation and explanation["training_rows"]:
            yield from _cells(model, explanation, width)
    if explanation["columns"] is None:
        return
    start = "starting point (intercept)" if estimator._decision.is_linear else "average row (base score)"
    yield from ["", *_columns(explanation, top, start, to_text, width)]
    for column in explanation["columns"][:top]:
        if words := ", ".join(f"{word} {to_text(part)}" for word, part in column.get("words", {}).items()):
            yield from wrapped(f"Strongest words in {column['name']}: {words}")


def _formatter(explanation: RowExplanation) -> Formatter:
    """The same decimals for every figure, so that they can be added up by eye."""
    size = max(abs(explanation["score"]), abs(explanation["intercept"]))
    if not 1e-8 < size < 1e15:
        return lambda value: f"{value:+.{_DIGITS}g}"
    decimals = max(0, _DIGITS - 1 - math.floor(math.log10(size)))
    return lambda value: f"{value:+,.{decimals}f}"


def _heading(model: PreparedModel, explanation: RowExplanation, to_text: Formatter) -> str:
    start = f"Row {explanation['row']}: predicted " + (f"{model.target.name} = " if model.target.name else "")
    if model.task == "regression":
        return start + to_text(explanation["score"]).lstrip("+")
    if model.task == "one-class":
        sides = "A total below zero makes a row an outlier."
    else:
        rival = "the other classes" if explanation["against"] is None else explanation["against"]
        sides = f"Plus favours {explanation['for']}, and minus {rival}."
    if explanation["threshold"] is not None:
        sides += f" The model's threshold gives this answer to any total above {to_text(explanation['threshold'])}."
    return f"{start}{explanation['prediction']}. {sides}"


def _votes(model: PreparedModel, explanation: RowExplanation, to_text: Formatter, width: int) -> list[str]:
    rows, has_class = explanation["training_rows"], model.task == "classification" and "cells" not in explanation
    has_class &= not hasattr(innermost(model.estimator), "landmarks_")
    parts = [
        *((str(row["row"]), row["contribution"]) for row in rows),
        ("all other rows", explanation["remainder"]),
        ("starting point (intercept)", explanation["intercept"]),
        ("total", explanation["score"]),
    ]
    labels = ["class", *("(another)" if row["label"] is None else row["label"] for row in rows)]
    return _sum_table("training row", parts, labels if has_class else [], to_text, width)


def _columns(explanation: RowExplanation, top: int, start: str, to_text: Formatter, width: int) -> list[str]:
    parts = [(column["name"], column["contribution"]) for column in explanation["columns"]]
    others = [("all other columns", sum(part for _, part in parts[top:]))] if len(parts) > top else []
    ending = [(start, explanation["base_score"]), ("total", explanation["score"])]
    cells = [explanation.get("cells", {}).get(name, "") for name, _ in parts[:top]]
    values = ["in this row", *cells] if any(cells) else []
    return _sum_table("column", [*parts[:top], *others, *ending], values, to_text, width)


def _sum_table(
    heading: str, parts: list[tuple[str, float]], remarks: list[str], to_text: Formatter, width: int
) -> list[str]:
    """Named figures, which are never cut. `remarks` has a heading, and a text for each of the first few."""
    figures = ["adds", *(to_text(part) for _, part in parts)]
    figures = [figure.rjust(max(map(len, figures))) for figure in figures]
    room = width - len(figures[0]) - 2 * len(_GAP)
    names = _flush_left([heading, *(name for name, _ in parts)], room * 2 // 3 if remarks else room)
    remarks = remarks + [""] * (len(names) - len(remarks))
    return _side_by_side([names, figures, _flush_left(remarks, room - cell_len(names[0]) - len(_GAP))])


def _cells(model: PreparedModel, explanation: RowExplanation, width: int) -> Iterator[str]:
    """The training rows above the explained one. Columns that do not fit go on in a further table."""
    rows = [*explanation["training_rows"], explanation]
    names = sorted(
        dict.fromkeys(name for row in rows[:-1] for name in row["cells"]), key=lambda name: name != model.target.name
    )
    numbers = _flush_left(["training row", *(str(row["row"]) for row in rows[:-1]), "this row"], width)
    room, tables = width - len(_GAP + numbers[0]), [[numbers]]
    left = room
    for name in names[:_MOST_CELLS]:
        column = _flush_left([name, *(row["cells"].get(name, "") for row in rows)], room - len(_GAP))
        if (needed := cell_len(_GAP + column[0])) > left:
            tables.append([numbers])
            left = room
        tables[-1].append(column)
        left -= needed
    for columns in tables:
        yield from ["", *_side_by_side(columns)]
    if len(names) > _MOST_CELLS:
        yield f"{_GAP}({len(names) - _MOST_CELLS:,} more columns with --json)"


def _flush_left(cells: Sequence[str], most: int) -> list[str]:
    texts = [printable(cell) for cell in cells]
    width = min(max(0, most), max(map(cell_len, texts)))
    cut = (text if cell_len(text) <= width else set_cell_size(text, max(0, width - 3)) + "..." for text in texts)
    return [set_cell_size(text, width) for text in cut]


def _side_by_side(columns: list[list[str]]) -> list[str]:
    return [(_GAP + _GAP.join(line)).rstrip() for line in zip(*columns, strict=True)]
