"""Decode a text file, find its delimiter, and split it into rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

import charset_normalizer

from .block import Row, quoted
from .options import MAX_CELL_LENGTH, MAX_LINE_LENGTH, TableOptions

_SAMPLE_BYTES = 4 << 20
_SAMPLE_LINES = 200
# On a tie the earlier wins, because a comma may be a decimal mark.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_LABELS = r"(?:[-+.\deE]+|\d+(?:,\d+)+)"
_PAIRS = r"(?:qid:\S+\s+)?\d+:[^\s,;:]+(?:\s+\d+:[^\s,;:]+)*"
_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?")
# Two numbers and nothing else, or more, unless the spaces only group thousands.
_SEVERAL_NUMBERS = re.compile(
    rf"(?![-+]?\d{{1,3}}( \d{{3}})+([.,]\d*)?$){_NUMBER.pattern}(\s+({_NUMBER.pattern}|\?|NA))+"
)
_QUOTED_WORD = re.compile(r'(?<!\S)"(?:[^"\\]|\\.)*+"(?!\S)')
_QUOTATION_TAB_OR_COMMENT = re.compile(r'("[^"]*")|\t|\s#\s.*')
_SPACED_COMMENT = re.compile(r"\s*#+\s")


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
    sample = file.read(_SAMPLE_BYTES) + file.readline(MAX_LINE_LENGTH)
    file.seek(0)
    sample += b"\n" * (len(sample) % 2)  # the cut must not halve a UTF-16 character
    # Tables are full of signs, which the default threshold takes for a wrong decoding.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=100)
    # Text is hardly ever valid UTF-8 by chance, though the library may rank a garbled "€15" higher.
    match = next((each for each in matches if each.encoding == "utf_8" and b"\0" not in sample), matches.best())
    if match is None:
        raise ValueError("it is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding.")
    return codecs.lookup(match.encoding).name


def first_lines(lines: Iterator[str]) -> list[str]:
    """The sample is split once for each possible delimiter, so a long line counts as up to ten."""
    sample, size, count = [], 0, 0
    for line in lines:
        sample.append(line)
        size, count = size + len(line), count + min(1 + len(line) // 2000, 10)
        if count >= _SAMPLE_LINES or (size > _SAMPLE_BYTES and len(sample) > 3):
            break
    return sample


def is_libsvm(sample: Sequence[str]) -> bool:
    """Whether it starts as LIBSVM text does. A row of zeros has no pairs, and a multi-label row may have no label."""
    rows = (line.partition("#")[0].strip() for line in sample)
    first = next((row for row in rows if row and not re.fullmatch(f"{_LABELS}|{_PAIRS}", row)), "")
    return bool(re.fullmatch(rf"{_LABELS}\s+{_PAIRS}", first))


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
    rows = _rows(itertools.chain(sample, rest), delimiter, options)
    if delimiter == " ":
        rows = _with_whole_comments(rows, sample, options)
    if short := _short_header(sample, delimiter, options):
        notes.append(f"Line {short} is one name short, so the first column is taken for row names, as R writes them.")
        rows = ((line, ["", *cells] if line == short else cells) for line, cells in rows)
    return rows, delimiter


def _with_whole_comments(rows: Iterable[Row], sample: list[str], options: TableOptions) -> Iterator[Row]:
    """Spaces do not split a comment. In the header's place, a # may also be the name of a column."""
    header = 0 if options.no_header else options.header_row or 1
    width = len("".join(sample[header : header + 1]).split())
    for line, cells in rows:
        is_comment = cells and set(cells[0]) == {"#"} and (line, len(cells)) != (header, width)
        yield line, [" ".join(cells)] if is_comment else cells


def _short_header(sample: list[str], delimiter: str, options: TableOptions) -> int | None:
    """The line of a header that names all columns but the first, which holds a different name for each row."""
    rows: list[Row] = []
    with suppress(ValueError):  # the sample may end inside a quotation
        for line, cells in _rows(sample, delimiter, options):
            is_skipped = line < (options.header_row or 1) or line in options.skip_line
            if any(cells) and not is_skipped and not cells[0].startswith("#"):
                rows.append((line, cells))
    width = max(Counter(len(cells) for _, cells in rows[1:]).most_common(1), default=(0, 0))[0]
    start = next((place for place, (_, cells) in enumerate(rows) if len(cells) == width), 0)
    if options.no_header or not start:
        return None
    (line, header), body = rows[start - 1], [cells for _, cells in rows[start:] if len(cells) == width]
    names = [cells[0] for cells in body]
    if len(header) != width - 1 or len(set(names)) < len(names) or not any(cells[-1].strip() for cells in body):
        return None
    if all(sample[number - 1].startswith('"') for number in (line, rows[start][0])) and header[-1].strip():
        # Quoted row names stand beside values, where a quoted title stands above a row of names.
        return line if names[0].isdecimal() or any(map(_NUMBER.fullmatch, body[0][1:])) else None
    if delimiter == ",":
        # A decimal comma or a comma in a name also makes each row a cell longer.
        splits_number = all(re.search(r",-?\d+,\d+(,|$)", ",".join(cells)) for cells in body)
        return line if width > 2 and all(map(str.isdecimal, names)) and not splits_number else None
    are_names = all(name.isdecimal() or not _NUMBER.fullmatch(name) for name in names)
    return line if width > 2 and are_names and any(map(_NUMBER.fullmatch, body[0])) else None


def _reader(lines: Iterable[str], delimiter: str, options: TableOptions, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = map(_plainly_spaced, lines)
    quoting = csv.QUOTE_NONE if options.no_quotes else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)  # type: ignore[arg-type]


def _plainly_spaced(line: str) -> str:
    """Between spaced cells a tab is one more space, and a # with a space on each side starts a comment."""
    if '\\"' in line:  # as R writes a quotation mark inside a cell
        line = _QUOTED_WORD.sub(lambda found: found[0].replace('\\"', '""'), line)
    if _SPACED_COMMENT.match(line):
        line = " ".join(line.replace('"', "").split())
    elif "\t" in line or "#" in line:
        line = _QUOTATION_TAB_OR_COMMENT.sub(lambda found: found[1] or " ", line)
    return line.strip() + "\n"


def _find_delimiter(sample: list[str], options: TableOptions) -> str:
    """The one that splits most rows into the same number of cells."""
    sample = [line[:MAX_CELL_LENGTH] for line in sample if line.strip()]
    sample = [line for line in sample if not line.startswith("#")] or sample
    if not options.no_quotes:
        # A quotation between spaces is one value under any delimiter, whatever it holds.
        sample = [_QUOTED_WORD.sub('"0"', line) if '"' in line else line for line in sample]

    def split(delimiter: str) -> list[list[str]]:
        try:
            return list(_reader(sample, delimiter, options))
        except csv.Error:
            return []

    scores = {delimiter: _agreement(split(delimiter)) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    spaced = split(" ")
    is_spaced = _agreement(spaced[1:]) > 0.9 and _holds_numbers(spaced, options)
    if scores[best] <= 0.4 or not is_spaced:
        return " " if is_spaced else best if scores[best] > 0.4 else ","
    # Spaces may separate the cells though the rows have commas, as decimal marks, or tabs, as wider gaps.
    rows = split(best)
    if best == "\t":
        is_ragged = _agreement([row for row in rows if len(row) > 1]) < 1
        is_spaced = _agreement(spaced) == 1 and (is_ragged or _joins_numbers(rows))
    else:
        is_spaced = len(rows[0]) == 1 and len(spaced[0]) >= max(2, len(spaced[1]) - 1) and _joins_numbers(rows)
    return " " if is_spaced else best


def _agreement(rows: list[list[str]]) -> float:
    counts = [count for width, count in Counter(map(len, rows)).items() if width > 1]
    # Ragged rows are still rows, and the message about them is more use than one column of whole lines.
    return (max(counts) + sum(counts)) / (2 * len(rows)) if counts else 0


def _holds_numbers(rows: list[list[str]], options: TableOptions) -> bool:
    """Whether lines that were split at spaces are a table, and not one column of phrases."""
    is_number = [[bool(_NUMBER.fullmatch(cell)) for cell in row] for row in rows[1:]]
    if 2 * sum(map(sum, is_number)) > sum(map(len, is_number)):
        return True
    if (options.habits or {}).get("delimiter", " ") != " ":
        return False  # phrases may hold a number each, and the training file was not spaced
    width = len(rows[-1])
    return width > 2 and len(rows[0]) >= width - 1 and any(map(all, zip(*is_number, strict=False)))


def _joins_numbers(rows: list[list[str]]) -> bool:
    return 2 * sum(any(_SEVERAL_NUMBERS.fullmatch(cell.strip()) for cell in row) for row in rows) > len(rows)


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
                # A lenient reader lets an unclosed quotation mark absorb the rows after it.
                tidy = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) for line in spanned)
                list(_reader(tidy, delimiter, options, strict=True))
            yield number, cells
            number += len(spanned)
            spanned.clear()
    except csv.Error:
        if len(spanned) == 1 and len(spanned[0]) > MAX_CELL_LENGTH:
            raise ValueError(f"line {number} has a cell past the limit of {MAX_CELL_LENGTH:,} characters.") from None
        raise ValueError(
            f"line {number} opens a quotation that is not closed properly: {quoted(spanned[0].strip())}. "
            "Close it, or pass --no-quotes if quotation marks are ordinary characters here."
        ) from None


# The mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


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
