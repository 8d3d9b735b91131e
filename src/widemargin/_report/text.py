"""Users' words, cut to fit the page. The template escapes them."""

from .._core.text import printable


def clipped(value: object, length: int = 120) -> str:
    """A user's text on one line, with nothing in it that would reorder or hide its neighbours."""
    text = printable(" ".join(str(value).split()))
    return text if len(text) <= length else f"{text[: length - length // 3 - 1]}…{text[-(length // 3) :]}"


def quoted(value: object) -> str:
    return f"“{clipped(value, 40)}”"
