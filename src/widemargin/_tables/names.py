"""Column names: making them distinct, and finding the one that a user means."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any


def name_key(name: str) -> str:
    """What is left of a name without its letter case, spaces, hyphens and underscores."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\w)-|[\s_]", "", folded) or folded


def placeholder(position: int) -> str:
    return f"column {position + 1}"


def distinct_names(header: Sequence[str]) -> list[str]:
    """A blank name becomes "column 3", and a second "age" becomes "age (2)"."""
    wanted = [" ".join(unicodedata.normalize("NFC", cell).split()) or placeholder(i) for i, cell in enumerate(header)]
    reserved, counts, names = set(wanted), dict.fromkeys(wanted, 0), []
    for base in wanted:
        counts[base] += 1
        while counts[base] > 1 and f"{base} ({counts[base]})" in reserved:
            counts[base] += 1
        names.append(base if counts[base] == 1 else f"{base} ({counts[base]})")
    return names


def match_names(names: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """For each of the file's names that matches a wanted name, that name. An exact match comes first."""
    wanted, present = list(wanted), set(names)
    matched = {name: name for name in wanted if name in present}
    by_key: dict[str, list[str]] = {}
    for name in names if len(matched) < len(wanted) else ():
        if name not in matched:
            by_key.setdefault(name_key(name), []).append(name)
    for name in wanted:
        found = [] if name in present else by_key.pop(name_key(name), [])
        if len(found) > 1:
            raise ValueError(f"{name!r} could be column {found[0]!r} or {found[1]!r}: spell it exactly.")
        matched.update(dict.fromkeys(found, name))
    return matched


def listed(values: Collection[Any], most: int = 30, to_text: Callable[[Any], str] = repr) -> str:
    """The first few values for a message, and the number of the others."""
    return ", ".join(map(to_text, list(values)[:most])) + f" and {len(values) - most:,} more" * (len(values) > most)


def find_column(names: Iterable[str], wanted: str | int) -> str:
    """The column called `wanted` in any letter case, or else the one with that number, counting from 1."""
    names, wanted = list(names), str(wanted)
    for name in match_names(names, [wanted]):
        return name
    if number := re.fullmatch(r"(?:column)?([0-9]{1,9})", name_key(wanted)):
        position = int(number[1]) - 1
        if placeholder(position) in names:
            return placeholder(position)
        if 0 <= position < len(names):
            return names[position]
    keys = {name_key(name): name for name in names}
    hint = "".join(f" Did you mean {keys[key]!r}?" for key in difflib.get_close_matches(name_key(wanted), keys, n=1))
    shown = ", ".join(repr(name[:60]) for name in names[:30]) + (", ..." if len(names) > 30 else "")
    raise ValueError(f"There is no column {wanted!r}.{hint} The {len(names)} columns are {shown}.")
