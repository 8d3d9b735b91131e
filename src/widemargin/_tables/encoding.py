"""Whether a new file is in the encoding that was named for its model's training file."""

import codecs
from functools import partial
from typing import IO

# The mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


def encoding_after(trained: str | None, file: IO[bytes]) -> str | None:
    """`trained`, unless the file shows its own. None leaves the matter open, as for a file without a model."""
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
    """All of it, since a one-byte encoding reads any bytes without a fault. NUL and ESC betray UTF-16 and ISO-2022."""
    try:
        pieces = codecs.iterdecode(iter(partial(file.read, 1 << 20), b""), "utf-8")
        return not any("\0" in piece or "\x1b$" in piece for piece in pieces)
    except UnicodeDecodeError:
        return False
    finally:
        file.seek(0)
