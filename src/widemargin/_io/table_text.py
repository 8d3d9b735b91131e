"""Delimited text, as rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO

import charset_normalizer

from .table_block import Row, quoted
from .table_options import MAX_CELL_LENGTH, MAX_LINE_LENGTH, TableOptions

_SAMPLE_BYTES = 4 << 20
_SAMPLE_LINES = 200
# On a tie the earlier wins, because a comma may be a decimal mark.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_LIBSVM_ROW = re.compile(r"\s*[-+.\deE]+\s+(qid:\S+\s+)?\d+:[^\s,;:]+(\s+\d+:[^\s,;:]+)*\s*")
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


def text_lines(file: IO[bytes], options: TableOptions, notes: list[str]) -> Iterator[str]:
    encoding = options.encoding or _encoding(file)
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
    sample = file.read(_SAMPLE_BYTES) + file.readline(MAX_LINE_LENGTH)
    file.seek(0)
    sample += b"\n" * (len(sample) % 2)  # the cut must not halve a UTF-16 character
    # Tables are full of signs, which the default threshold takes for a wrong decoding.
    match = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=100).best()
    if match is None:
        raise ValueError("it is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding.")
    return codecs.lookup(match.encoding).name


def first_lines(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        size += len(line)
        if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_BYTES and len(sample) > 3):
            break
    return sample


def is_libsvm(sample: Sequence[str]) -> bool:
    """Whether it starts as LIBSVM text does. A row of zeros is a label alone."""
    rows = (line.partition("#")[0].strip() for line in sample)
    return bool(_LIBSVM_ROW.fullmatch(next((row for row in rows if row and not _NUMBER.fullmatch(row)), "")))


def delimited_rows(
    sample: list[str], rest: Iterator[str], options: TableOptions, notes: list[str]
) -> tuple[Iterator[Row], str]:
    """The rows, and their delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    declared = re.match(r'"?sep=(.)"?[,;\t]*$', sample[0], re.IGNORECASE) if sample else None
    if declared:
        sample = ["\n", *sample[1:]]
    delimiter = options.delimiter or (declared and declared[1]) or ("\t" if options.format == "tsv" else None)
    if not delimiter:
        delimiter = _find_delimiter(sample[(options.header_row or 1) - 1 :], options)
        if delimiter != ",":
            notes.append(f"Cells are separated by {_DELIMITERS.get(delimiter, 'spaces')}.")
    return _rows(itertools.chain(sample, rest), delimiter, options), delimiter


def _reader(lines: Iterable[str], delimiter: str, options: TableOptions, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    quoting = csv.QUOTE_NONE if options.no_quotes else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)  # type: ignore[arg-type]


def _find_delimiter(sample: list[str], options: TableOptions) -> str:
    """The one that splits most rows into the same number of cells."""
    sample = [line[:MAX_CELL_LENGTH] for line in sample if line.strip() and not line.startswith("#")]

    def agreement(delimiter: str) -> float:
        try:
            widths = Counter(map(len, _reader(sample, delimiter, options)))
        except csv.Error:
            return 0
        split = [count for width, count in widths.items() if width > 1]
        # Ragged rows are still rows, and the message about them is more use than one column of whole lines.
        return (max(split) + sum(split)) / (2 * widths.total()) if split else 0

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0.4:
        return best
    words = [word for line in sample[1:] for word in line.split()]
    is_numeric = 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) > len(words)
    return " " if is_numeric and agreement(" ") > 0.95 else ","


def _rows(lines: Iterable[str], delimiter: str, options: TableOptions) -> Iterator[Row]:
    spanned: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            spanned.append(line)
            yield line

    number = 1
    try:
        for cells in _reader(recorded(), delimiter, options):
            if len(spanned) > 1 or (cells and cells[-1].endswith("\n")):
                # A lenient reader lets an unclosed quotation mark swallow the rows after it.
                tidy = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) for line in spanned)
                list(_reader(tidy, delimiter, options, strict=True))
            yield number, cells
            number += len(spanned)
            spanned.clear()
    except csv.Error as error:
        if "limit" in str(error) and len(spanned) == 1:
            raise ValueError(f"line {number} has a cell past the limit of {MAX_CELL_LENGTH:,} characters.") from None
        raise ValueError(
            f"line {number} opens a quotation that is not closed properly: {quoted(spanned[0].strip())}. "
            "Close it, or pass --no-quotes if quotation marks are ordinary characters here."
        ) from None
