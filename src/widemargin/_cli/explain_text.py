"""One prediction's explanation, as `explain` prints it."""

import math
from collections.abc import Callable
from typing import Any

from .._core.text import printable, table
from .._inspection.families import innermost, lacks_dual_point
from .._prepare.explanations import RowExplanation
from .._prepare.model import PreparedModel

_DIGITS = 5
_MOST_CELLS = 30
# A row's cells share this many characters, and each gets at least the second number.
_WIDTH, _LEAST_WIDTH = 160, 20


def describe_explanation(model: PreparedModel, explanation: RowExplanation, top: int) -> str:
    to_text = _formatter(explanation)
    lines = [_heading(model, explanation, to_text)]
    ending = [("starting point (intercept)", explanation["intercept"]), ("total", explanation["score"])]
    if explanation["remainder"] is None:
        lines.append("  With the L1 penalty the model is no sum of training rows, so only columns are named.")
    elif lacks_dual_point(estimator := innermost(model.estimator)) and estimator._decision.is_linear:
        lines.append("  The training rows' votes stayed on the cluster, so only columns are named.")
    else:
        lines.append(_rows(model, explanation, [("all other rows", explanation["remainder"]), *ending], to_text))
    if explanation["columns"] is not None:
        parts = [(column["name"], column["contribution"]) for column in explanation["columns"]]
        others = [("all other columns", sum(part for _, part in parts[top:]))] if len(parts) > top else []
        lines_of_parts = [(name, to_text(part)) for name, part in [*parts[:top], *others, *ending]]
        lines += ["", table([("column", "adds"), *lines_of_parts])]
        for column in explanation["columns"][:top]:
            if words := ", ".join(f"{word} {to_text(part)}" for word, part in column.get("words", {}).items()):
                lines.append(printable(f"  Strongest words in {column['name']}: {words}"))
    return "\n".join(lines)


def _formatter(explanation: RowExplanation) -> Callable[[float], str]:
    """The same decimals for every figure, so that they can be added up by eye."""
    size = max(abs(explanation["score"]), abs(explanation["intercept"]))
    if not 1e-8 < size < 1e15:
        return lambda value: f"{value:+.{_DIGITS}g}"
    decimals = max(0, _DIGITS - 1 - math.floor(math.log10(size)))
    return lambda value: f"{value:+,.{decimals}f}"


def _heading(model: PreparedModel, explanation: RowExplanation, to_text: Callable[[float], str]) -> str:
    start = f"Row {explanation['row']}: predicted " + (f"{model.target.name} = " if model.target.name else "")
    if model.task == "regression":
        return printable(start + to_text(explanation["score"]).lstrip("+"))
    if model.task == "one-class":
        sides = "A total below zero makes a row an outlier."
    else:
        rival = "the other classes" if explanation["against"] is None else explanation["against"]
        sides = f"Plus favours {explanation['for']}, and minus {rival}."
    return printable(f"{start}{explanation['prediction']}. {sides}")


def _rows(
    model: PreparedModel, explanation: RowExplanation, ending: list[tuple[str, float]], to_text: Callable[[float], str]
) -> str:
    rows, has_class = explanation["training_rows"], model.task == "classification" and "cells" not in explanation
    has_class &= not hasattr(innermost(model.estimator), "landmarks_")
    columns: list[list[Any]] = [
        ["training row", *(row["row"] for row in rows), *(name for name, _ in ending)],
        ["adds", *(to_text(row["contribution"]) for row in rows), *(to_text(part) for _, part in ending)],
    ]
    if has_class:
        labels = ("(another)" if row["label"] is None else row["label"] for row in rows)
        columns.append(_flush_left(["class", *labels, *[""] * len(ending)], _WIDTH))
    if "cells" in explanation and rows:
        columns[0].append("the row explained")
        columns[1].append("")
        names = sorted(
            dict.fromkeys(name for row in rows for name in row["cells"]), key=lambda name: name != model.target.name
        )
        for name in names[:_MOST_CELLS]:
            cells = [row["cells"].get(name, "") for row in rows]
            own = explanation["cells"].get(name, "")
            width = max(_LEAST_WIDTH, _WIDTH // len(names))
            columns.append(_flush_left([name, *cells, *[""] * len(ending), own], width))
        if len(names) > _MOST_CELLS:
            columns.append([f"({len(names) - _MOST_CELLS:,} more with --json)", *[""] * (len(columns[0]) - 1)])
    return table(list(zip(*columns, strict=True)))


def _flush_left(cells: list[str], width: int) -> list[str]:
    texts = [text if len(text) <= width else text[: width - 3] + "..." for text in map(printable, cells)]
    return [text.ljust(max(map(len, texts))) for text in texts]
