"""One prediction's account, as `explain` prints it."""

import math
from collections.abc import Callable
from typing import Any

from .._core.text import printable, table
from .._inspection.families import innermost, lacks_dual_point
from .._prepare.accounts import Account
from .._prepare.model import PreparedModel

_DIGITS = 5
_MOST_CELLS = 30
# The letters that a row's cells share, and the fewest that any one gets.
_ROOM, _LEAST_ROOM = 160, 20


def tell_account(model: PreparedModel, account: Account, top: int) -> str:
    spell = _speller(account)
    lines = [_heading(model, account, spell)]
    ending = [("starting point (intercept)", account["intercept"]), ("total", account["score"])]
    if account["remainder"] is None:
        lines.append("  With the L1 penalty the model is no sum of training rows, so only columns are named.")
    elif lacks_dual_point(estimator := innermost(model.estimator)) and estimator._decision.is_linear:
        lines.append("  The training rows' votes stayed on the cluster, so only columns are named.")
    else:
        lines.append(_rows(model, account, [("all other rows", account["remainder"]), *ending], spell))
    if account["columns"] is not None:
        parts = [(column["name"], column["contribution"]) for column in account["columns"]]
        others = [("all other columns", sum(part for _, part in parts[top:]))] if len(parts) > top else []
        spelt = [(name, spell(part)) for name, part in [*parts[:top], *others, *ending]]
        lines += ["", table([("column", "adds"), *spelt])]
        for column in account["columns"][:top]:
            if words := ", ".join(f"{word} {spell(part)}" for word, part in column.get("words", {}).items()):
                lines.append(printable(f"  Strongest words in {column['name']}: {words}"))
    return "\n".join(lines)


def _speller(account: Account) -> Callable[[float], str]:
    """The same decimals for every figure, so that they can be added up by eye."""
    size = max(abs(account["score"]), abs(account["intercept"]))
    if not 1e-8 < size < 1e15:
        return lambda value: f"{value:+.{_DIGITS}g}"
    decimals = max(0, _DIGITS - 1 - math.floor(math.log10(size)))
    return lambda value: f"{value:+,.{decimals}f}"


def _heading(model: PreparedModel, account: Account, spell: Callable[[float], str]) -> str:
    start = f"Row {account['row']}: predicted " + (f"{model.target.name} = " if model.target.name else "")
    if model.task == "regression":
        return printable(start + spell(account["score"]).lstrip("+"))
    if model.task == "one-class":
        sides = "A total below zero makes a row an outlier."
    else:
        rival = "the other classes" if account["against"] is None else account["against"]
        sides = f"Plus favours {account['for']}, and minus {rival}."
    return printable(f"{start}{account['prediction']}. {sides}")


def _rows(
    model: PreparedModel, account: Account, ending: list[tuple[str, float]], spell: Callable[[float], str]
) -> str:
    voters, has_class = account["training_rows"], model.task == "classification" and "cells" not in account
    has_class &= not hasattr(innermost(model.estimator), "landmarks_")
    columns: list[list[Any]] = [
        ["training row", *(voter["row"] for voter in voters), *(name for name, _ in ending)],
        ["adds", *(spell(voter["contribution"]) for voter in voters), *(spell(part) for _, part in ending)],
    ]
    if has_class:
        labels = ("(another)" if voter["label"] is None else voter["label"] for voter in voters)
        columns.append(_flush_left(["class", *labels, *[""] * len(ending)], _ROOM))
    if "cells" in account and voters:
        columns[0].append("the row explained")
        columns[1].append("")
        names = sorted(
            dict.fromkeys(name for voter in voters for name in voter["cells"]),
            key=lambda name: name != model.target.name,
        )
        for name in names[:_MOST_CELLS]:
            cells = [voter["cells"].get(name, "") for voter in voters]
            own = account["cells"].get(name, "")
            columns.append(_flush_left([name, *cells, *[""] * len(ending), own], max(_LEAST_ROOM, _ROOM // len(names))))
        if len(names) > _MOST_CELLS:
            columns.append([f"({len(names) - _MOST_CELLS:,} more with --json)", *[""] * (len(columns[0]) - 1)])
    return table(list(zip(*columns, strict=True)))


def _flush_left(cells: list[str], room: int) -> list[str]:
    texts = [text if len(text) <= room else text[: room - 3] + "..." for text in map(printable, cells)]
    return [text.ljust(max(map(len, texts))) for text in texts]
