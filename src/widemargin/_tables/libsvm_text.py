"""LIBSVM's text format: a row to a line, as `label index:value index:value ...`.

A feature's column is its index, unshifted. Nothing is guessed from the lowest index that a file happens to hold, so
a training file, its test file and each piece of a stream are read alike, whether they count from 0 or from 1.
"""

import io
import math
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix, stack_widened
from .source import DECOMPRESSION_ERRORS, OPENERS

# A path, "-" for standard input, or an open stream of uncompressed bytes.
Source: TypeAlias = str | os.PathLike[str] | IO[bytes]
Line: TypeAlias = tuple[int, str]

LARGEST_INDEX = 2**31 - 1
LONGEST_LINE = 2**26
_PIECE_CHARACTERS = 2**20
# This matches only the characters of a number. The conversion to float checks their order.
_NUMBER = r"[-+.0-9eE]++"
_QUERY = re.compile(r"\sqid:\S++")


class LibsvmTextError(ValueError):
    """Its message names the file."""


@dataclass(frozen=True)
class LibsvmRows:
    labels: Floats  # in a model file, a line of coefficients for each row
    features: Matrix  # CSR, sorted, with the file's explicit zeros. It may have 2**31 columns: see `select`.
    lines: Indices  # each row's line number


def read_libsvm(source: Source, name: str | None = None) -> LibsvmRows:
    """All the rows. `name` is what errors call the source."""
    return join(list(stream_libsvm(source, name)))


def stream_libsvm(source: Source, name: str | None = None) -> Iterator[LibsvmRows]:
    """The rows, about a megabyte of text at a time. Each piece is as wide as its own highest index needs."""
    name, is_empty = name or name_of(source), True
    for rows in parse_lines(numbered_lines(source, name), name):
        is_empty = False
        yield LibsvmRows(rows.labels[:, 0], rows.features, rows.lines)
    if is_empty:
        raise LibsvmTextError(
            f"{name} has no rows: line 1 should be like '1 1:0.5 2:0.7', a label and index:value pairs."
        )


def name_of(source: Source) -> str:
    if source == "-":
        return "standard input"
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"


def numbered_lines(source: Source, name: str, warn_if_unterminated: bool = False) -> Iterator[Line]:
    """The lines that hold something, without comments or the spaces around them."""
    number, line = 0, "\n"
    with ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            stream = source
        elif source == "-":
            stream = sys.stdin.buffer
        else:
            stream = stack.enter_context(OPENERS.get(Path(source).suffix.lower(), open)(source, "rb"))
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        stack.callback(lambda: text.closed or text.detach())  # The wrapper must not close the caller's stream.
        try:
            for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
                if len(line) > LONGEST_LINE:
                    raise LibsvmTextError(
                        f"{name}, line {number}: longer than the limit of {LONGEST_LINE:,} characters."
                    )
                if content := line.partition("#")[0].strip():
                    yield number, content
        except DECOMPRESSION_ERRORS as error:
            raise LibsvmTextError(f"{name} cannot be read past line {number}: {error}") from error
    if warn_if_unterminated and not line.endswith("\n"):
        warnings.warn(f"{name} ends without a line break, so line {number} may have been cut short.", stacklevel=2)


def parse_lines(lines: Iterable[Line], name: str, leading: int = 1) -> Iterator[LibsvmRows]:
    """Pieces of rows that each start with `leading` plain numbers."""
    piece, size = [], 0
    for line in lines:
        piece.append(line)
        size += len(line[1]) + 16
        if size >= _PIECE_CHARACTERS:
            yield _parse(piece, name, leading)
            piece, size = [], 0
    if piece:
        yield _parse(piece, name, leading)


def _parse(piece: list[Line], name: str, leading: int) -> LibsvmRows:
    texts = [_QUERY.sub("", text) if "q" in text else text for _, text in piece]
    lines = np.array([number for number, _ in piece], np.intp)
    try:
        return LibsvmRows(*_convert(texts, leading), lines)
    except ValueError:
        # The slow check of each word runs only to name the line at fault.
        for number, text in zip(lines, texts, strict=True):
            try:
                _check_words(text.split(), leading)
            except ValueError as fault:
                raise LibsvmTextError(f"{name}, line {number}: {fault}") from None
        raise


def _convert(texts: list[str], leading: int) -> tuple[Floats, Matrix]:
    row = re.compile(rf"(?:{_NUMBER}(?:\s++|$)){{{leading}}}(?:[0-9]++:{_NUMBER}(?:\s++|$))*+")
    if not all(map(row.fullmatch, texts)):
        raise ValueError("A line is not a row.")
    numbers = np.array(" ".join(texts).replace(":", " ").split(), np.float64)
    starts = np.cumsum([0, *(text.count(":") for text in texts)])
    heads = (2 * starts[:-1] + leading * np.arange(len(texts)))[:, None] + np.arange(leading)
    indices, values = np.delete(numbers, heads.ravel()).reshape(-1, 2).T
    if not np.isfinite(numbers).all() or indices.max(initial=0) > LARGEST_INDEX:
        raise ValueError("A number is out of range.")
    shape = (len(texts), int(indices.max(initial=0)) + 1)
    features = sp.csr_array((values.copy(), indices.astype(np.intp), starts), shape=shape)
    features.sum_duplicates()
    if features.nnz < len(values):
        raise ValueError("An index is repeated.")
    return numbers[heads], features


def _check_words(words: list[str], leading: int) -> None:
    if any(letter in word for word in words for letter in "\0\ufffd"):
        raise ValueError("this is not UTF-8 text. Save it as UTF-8; a compressed file must end in .gz, .bz2 or .xz.")
    start = " ".join(words[:9])
    if leading == 1 and re.match(r"[-+]?\d+(, ?[-+]?\d+)+(\s+\d+:[^,]*)?$", start):
        raise ValueError(
            f"{quoted(start)} starts with several labels, and multi-label data cannot be learnt. Write a file for each "
            "label, with 1 or -1 in each row. If the comma is a decimal mark, write a point."
        )
    if leading == 1 and re.fullmatch(r"\d+ \d+ \d+", start):
        raise ValueError(
            f"{quoted(start)} has no feature index. A multi-label file starts with such counts of its rows, features "
            "and labels, and cannot be learnt. Write each feature as index:value, such as 1:0.5."
        )
    if len(words) < leading or any(":" in word for word in words[:leading]):
        wanted = "a label (any number, where it is unknown)" if leading == 1 else f"{leading} coefficients"
        hint = " A multi-label file has such rows, and cannot be learnt." * (leading == 1)
        raise ValueError(f"a row must start with {wanted}, but this one starts with {quoted(start)}.{hint}")
    for word in words[:leading]:
        read_number(word, "the label" if leading == 1 else "a coefficient")
    seen = set()
    for word in words[leading:]:
        digits, colon, value = word.partition(":")
        if not colon:
            raise ValueError(f"{quoted(word)} has no feature index. Write each feature as index:value, such as 1:0.5.")
        index = read_whole(digits, "a feature index")
        read_number(value, f"the value of feature {index}")
        if index in seen:
            raise ValueError(f"feature {index} is given twice.")
        seen.add(index)


def read_number(word: str, what: str) -> float:
    try:
        if re.fullmatch(_NUMBER, word) and math.isfinite(float(word)):
            return float(word)
    except ValueError:
        pass
    hint = " Write decimals with a point, and put spaces between the fields." if "," in word else ""
    raise ValueError(f"{what} must be a finite number, but is {quoted(word)}.{hint}")


def read_whole(word: str, what: str) -> int:
    if not re.fullmatch("[0-9]+", word) or float(word) > LARGEST_INDEX:
        raise ValueError(f"{what} must be a whole number from 0 to {LARGEST_INDEX:,}, but is {quoted(word)}.")
    return int(float(word))


def quoted(word: str) -> str:
    return repr(word if len(word) <= 40 else word[:37] + "...")


def join(pieces: Sequence[LibsvmRows]) -> LibsvmRows:
    return LibsvmRows(
        np.concatenate([piece.labels for piece in pieces]),
        stack_widened([piece.features for piece in pieces]),
        np.concatenate([piece.lines for piece in pieces]),
    )


def used_indices(features: Matrix) -> Indices:
    return np.unique(features.indices).astype(np.intp)


def select(features: Matrix, indices: Indices) -> Matrix:
    """The columns at these rising indices, side by side. Unlike SciPy's indexing, it allocates nothing per column."""
    places = indices.searchsorted(features.indices)
    is_kept = np.append(indices, -1)[places] == features.indices
    starts = np.concatenate([[0], np.cumsum(is_kept)])[features.indptr]
    return sp.csr_array((features.data[is_kept], places[is_kept], starts), shape=(features.shape[0], len(indices)))


def to_text(number: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def to_lines(leading: Floats, features: Matrix) -> Iterator[str]:
    """A line for each row, from leading[row, place] and the features. LIBSVM ends each with a space."""
    for numbers, start, stop in zip(leading, features.indptr[:-1], features.indptr[1:], strict=True):
        pairs = zip(features.indices[start:stop].tolist(), features.data[start:stop].tolist(), strict=True)
        yield " ".join(
            [*map(to_text, numbers.tolist()), *(f"{index}:{to_text(value)}" for index, value in pairs), "\n"]
        )
