"""Plain-text tables, and users' words made safe to print."""

from collections.abc import Sequence


def printable(value: object) -> str:
    """The value as text, with control characters spelt out so that a terminal does not obey them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def cell_text(cell: object) -> str:
    """Floats get six digits."""
    return f"{cell:.6g}" if isinstance(cell, float) else printable(cell)


def table(lines: Sequence[Sequence[object]]) -> str:
    """Indented columns: the first flush left, the others flush right."""
    cells = [[cell_text(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  " + "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip() for line in cells
    )
