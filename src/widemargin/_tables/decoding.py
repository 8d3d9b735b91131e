"""Decode a text file into lines."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from typing import IO

import charset_normalizer

from .options import MAX_LINE_LENGTH, TableOptions

SAMPLE_BYTES = 4 << 20
# The mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


def text_lines(file: IO[bytes], options: TableOptions, notes: list[str]) -> Iterator[str]:
    trained = (options.habits or {}).get("encoding")
    encoding = options.encoding or _inherited_encoding(trained, file) or _encoding(file)
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known encoding, such as utf-8 or cp1252.") from None
    if not options.encoding and encoding != "utf-8":
        notes.append(f"The text was read as {encoding}. If letters look wrong, pass --encoding.")
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""), 1):
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError(f"line {number} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
            if "\0" in line:
                raise ValueError(f"line {number} holds a NUL, so this is not {encoding} text. Try --encoding.")
            yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding} text ({error}). Name its encoding with --encoding.") from None
    finally:
        if not text.closed:
            text.detach()


def _encoding(file: IO[bytes]) -> str:
    sample = file.read(SAMPLE_BYTES) + file.readline(MAX_LINE_LENGTH)
    file.seek(0)
    sample += b"\n" * (len(sample) % 2)  # the cut must not halve a UTF-16 character
    # Tables are full of signs, which the default threshold takes for a wrong decoding.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=100)
    # Text is hardly ever valid UTF-8 by chance, though the library may rank a garbled "€15" higher.
    match = next((each for each in matches if each.encoding == "utf_8" and b"\0" not in sample), matches.best())
    if match is None:
        raise ValueError("it is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding.")
    return codecs.lookup(match.encoding).name


def _inherited_encoding(trained: str | None, file: IO[bytes]) -> str | None:
    """`trained`, unless the file shows its own. None means that it must be detected, as without a model."""
    if trained is None:
        return None
    start = file.read(4)
    file.seek(0)
    for encoding, marks in _MARKS.items():
        if start.startswith(marks):
            return encoding
    if _is_utf8(file):
        return "utf-8"
    return None if codecs.lookup(trained).name in ("utf-8-sig", *_MARKS) else trained


def _is_utf8(file: IO[bytes]) -> bool:
    """Check every byte, since a one-byte encoding accepts any file. NUL and ESC $ mean other encodings."""
    try:
        pieces = codecs.iterdecode(iter(partial(file.read, 1 << 20), b""), "utf-8")
        return not any("\0" in piece or "\x1b$" in piece for piece in pieces)
    except UnicodeDecodeError:
        return False
    finally:
        file.seek(0)
