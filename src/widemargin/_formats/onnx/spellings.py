"""A regular expression, in RE2's syntax, for the ways to write a category that `key_of` takes to be the same.

A model keeps only each category's key, and ONNX has no operator that folds text without the system's locales.
"""

import unicodedata
from collections import defaultdict
from decimal import Decimal
from functools import cache

from ..._prepare.spelling import NUMERAL, key_of

_LONGEST_FOLD = 4


def pattern_of(key: str) -> str:
    is_number = NUMERAL.fullmatch(key) and key_of(f"{key}e0") == key
    return f"{_space()}*{_numeral(key) if is_number else _text(key)}{_space()}*"


@cache
def _sources() -> dict[str, list[str]]:
    """For each folded text, the other characters of Unicode's basic plane that fold to it."""
    sources = defaultdict(list)
    for letter in map(chr, range(0x10000)):
        folded = unicodedata.normalize("NFKC", letter).casefold()
        if (folded := " " if folded.isspace() else folded) != letter:
            sources[folded].append(letter)
    return dict(sources)


def _escaped(text: str) -> str:
    return "".join(letter if letter.isalnum() else f"\\x{{{ord(letter):x}}}" for letter in text)


def _any_of(letters: list[str]) -> str:
    return f"[{_escaped(''.join(letters))}]"


@cache
def _space() -> str:
    return _any_of([" ", *_sources()[" "]])


def _letter(letter: str) -> str:
    if letter == " ":
        return f"{_space()}+"
    letters = [letter, *_sources().get(letter, [])]
    decomposed = sorted({unicodedata.normalize("NFD", one) for one in letters}.difference(letters))
    return f"(?:{'|'.join([_any_of(letters), *map(_escaped, decomposed)])})"


def _text(key: str) -> str:
    """One character may stand for several of the key's, as a sharp s does. Halving keeps the pattern short."""
    if len(key) <= 1:
        return key and _letter(key)

    def across(cut: int) -> list[tuple[int, int]]:
        starts = range(max(0, cut - _LONGEST_FOLD + 1), cut)
        spans = ((a, b) for a in starts for b in range(cut + 1, min(len(key), a + _LONGEST_FOLD) + 1))
        return [(a, b) for a, b in spans if key[a:b] in _sources()]

    middle = len(key) // 2
    cut = min(range(max(1, middle - 2), min(len(key), middle + 3)), key=lambda place: len(across(place)))
    ways = [_text(key[:cut]) + _text(key[cut:])]
    ways += [_text(key[:a]) + _any_of(_sources()[key[a:b]]) + _text(key[b:]) for a, b in across(cut)]
    return ways[0] if len(ways) == 1 else f"(?:{'|'.join(ways)})"


def _numeral(key: str) -> str:
    """With any padding by zeros, with a decimal comma, or with one digit before the point and an exponent."""
    if key == "0":
        return r"[+-]?(?:0+\.?0*|\.0+)(?:[eE][+-]?\d{1,3})?"

    def digits(number: str) -> str:
        whole, _, fraction = number.partition(".")
        return "0*" + _text(whole.lstrip("0")) + (rf"\.{_text(fraction)}0*" if fraction else r"(?:\.0*)?")

    size, sign = key.lstrip("-"), "-" if key.startswith("-") else r"\+?"
    mantissa, _, power = f"{Decimal(size).normalize():e}".partition("e")
    exponent = ("-" if int(power) < 0 else r"\+?") + f"0*{abs(int(power))}"
    comma = f"|{'-' * key.startswith('-')}0*{size.replace('.', ',')}" if "." in size else ""
    return f"(?:{sign}(?:{digits(size)}|{digits(mantissa)}[eE]{exponent}){comma})"
