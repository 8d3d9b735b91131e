"""What a table's columns probably are. Each guess comes with its reason, and a flag overrides it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array
from .encoders import WORD, as_floats
from .spelling import NUMERAL, keys_of

IGNORED = "ignored"
_ROW_INDEX, _RUNNING_NUMBER = "a row index", "a running number"
_FLAGS_REMEDY = "Use --number, --category or --text to keep one."
_MOST_NUMBERED_CLASSES, _MOST_EVEN_CLASSES = 20, 50
_FEWEST_FOR_AN_IDENTIFIER = 10
_NEARLY_ALL = 0.9
_IDENTIFIER_ENDINGS = {"id", "uuid", "guid"}
_IDENTIFIER_NAMES = {"no", "nr", "index", "row", "key", "serial", "unnamed"}
_TIME_WORDS = {"year", "month", "week", "day", "hour", "time", "age"}


@dataclass(frozen=True)
class Guess:
    choice: str
    reason: str = ""
    warning: str = ""

    @property
    def is_row_number(self) -> bool:
        return self.reason in (_RUNNING_NUMBER, _ROW_INDEX)


def guess_task(name: str, column: Any, kind: str) -> Guess:
    """`column` has no gaps."""
    if kind == "date":
        raise ValueError(f"The target {name!r} holds dates. Use --task classification if each date is a class.")
    if kind == "text":
        return _guess_task_of_words(name, column)
    values, counts = np.unique(as_floats(column), return_counts=True)
    is_whole, distinct = bool((values % 1 == 0).all()), f"{len(values):,} distinct"
    if len(values) <= 2:
        return Guess("classification", f"it has {distinct} values")
    if is_whole and len(values) <= min(_MOST_NUMBERED_CLASSES, len(column) / 2):
        return Guess("classification", f"it has only {distinct} whole numbers")
    # Counts and ages thin out toward their ends, and numbered classes need not.
    is_numbered = is_whole and values[0] in (0, 1) and np.ptp(values) == len(values) - 1 < _MOST_EVEN_CLASSES
    if is_numbered and counts.min() >= max(5, counts.max() / 3):
        return Guess("classification", f"its {distinct} whole numbers are about equally common")
    return Guess("regression", f"it has {distinct} numbers")


def _guess_task_of_words(name: str, column: Any) -> Guess:
    distinct = pd.unique(keys_of(column))
    if len(distinct) > _MOST_NUMBERED_CLASSES:
        strays = [key for key in distinct if not NUMERAL.fullmatch(key)]
        if 0 < len(strays) <= (1 - _NEARLY_ALL) * len(distinct):
            raise ValueError(
                f"The target {name!r} holds numbers, but also {strays[0]!r}. Correct that cell, name it with "
                "--missing, or use --task classification."
            )
        if len(distinct) > len(column) / 2:
            raise ValueError(
                f"The target {name!r} has {len(distinct):,} different values in {len(column):,} rows, too many to be "
                "classes. Choose another --target, or insist with --task."
            )
    return Guess("classification", "it holds labels")


def guess_role(name: str, column: Any, kind: str, rows: Array | None = None) -> Guess:
    """`rows` numbers the cells, where some rows have been left out."""
    column = np.asarray(column)
    is_present = pd.notna(column)
    present = column[is_present]
    if not len(present):
        return Guess(IGNORED, "empty")
    distinct = len(set(keys_of(present)) if kind == "text" else np.unique(present))
    if distinct == 1 and len(present) == len(column):
        return Guess(IGNORED, "the same in every row")
    if kind == "date":
        return Guess("date")
    words = _words(name)
    is_named_id = bool(words) and words[-1] in _IDENTIFIER_ENDINGS
    is_unique = distinct >= _NEARLY_ALL * len(present)
    if is_named_id and is_unique:
        return Guess(IGNORED, "an identifier")
    if kind == "text":
        return _guess_role_of_words(present, distinct)
    if (present != np.floor(present)).any():
        return Guess("number")
    if is_named_id:
        return Guess("category", f"{distinct:,} identifiers that repeat")
    is_counter = distinct == len(column) >= _FEWEST_FOR_AN_IDENTIFIER and (
        np.ptp(present) + 1 == distinct or (rows is not None and not np.ptp(present - rows))
    )
    is_named_counter = is_unique and len(words) == 1 and words[0] in _IDENTIFIER_NAMES
    if is_named_counter or (is_counter and not _TIME_WORDS.intersection(words)):
        return Guess(IGNORED, _RUNNING_NUMBER)
    return Guess("number")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _guess_role_of_words(present: Any, distinct: int) -> Guess:
    sample = [str(cell) for cell in present[:: 1 + len(present) // 1000]]
    # A code such as 3f2a-77b1 has many runs of letters, and still is one word.
    lengths = [len(re.findall(WORD, cell)) if not cell.isascii() else len(cell.split()) for cell in sample]
    length, share = float(np.mean(lengths)), distinct / len(present)
    if (length >= 3 and (share > 0.5 or distinct > 200)) or (length >= 1.5 and share >= _NEARLY_ALL and distinct > 20):
        return Guess("text", f"about {length:.0f} words to a cell")
    if share >= _NEARLY_ALL and distinct >= _FEWEST_FOR_AN_IDENTIFIER:
        return Guess(IGNORED, "an identifier: hardly any value repeats")
    return Guess("category", f"{distinct:,} value{'s' * (distinct > 1)}")


def guess_roles(
    frame: Any,
    kinds: dict[str, str],
    given: dict[str, str],
    declared_index: Collection[str] = (),
    remedy: str = _FLAGS_REMEDY,
) -> dict[str, Guess]:
    """For each column of `kinds`. No guess looks at the target."""
    # Taking columns out of a frame one at a time costs more than examining them.
    names = [name for name, kind in kinds.items() if kind == "number"]
    numbers, rows = dict(zip(names, as_floats(frame[names]).T, strict=True)), frame.index.to_numpy()
    guesses = {
        name: Guess(given[name], "as asked")
        if name in given
        else guess_role(name, numbers[name] if name in numbers else frame[name], kind, rows)
        for name, kind in kinds.items()
    }
    guesses |= {
        name: guess
        for name, guess in _guess_indexes(frame, kinds, declared_index).items()
        if name not in given and (guesses[name].choice != IGNORED or name in declared_index)
    }
    if all(guess.choice == IGNORED for guess in guesses.values()):
        # With nothing else to learn from, a column that counts up is the x of a curve.
        counters = [name for name, guess in guesses.items() if guess.is_row_number and kinds[name] == "number"]
        if not counters:
            reasons = "; ".join(f"{name!r} is set aside ({guess.reason})" for name, guess in guesses.items())
            raise ValueError(f"No column is left to learn from: {reasons or 'the table has only the target'}. {remedy}")
        guesses[counters[-1]] = Guess("number")
    return guesses


_NAMELESS = re.compile(r"column \d+")
# What pandas, readr and Spark call a nameless first column when they read it back. A merge adds a suffix.
_READ_BACK = re.compile(r"Unnamed: 0(\D.*)?|\.\.\.1|_c0")
_INDEX_NAME = re.compile(
    r"Unnamed: \d+|level_\d+|index|idx|obs|#|(s|sl|sr)\.? ?no\.?|record|(row|record)[ ._]?(id|names?|number|num|no|nr)",
    re.IGNORECASE,
)
# What R, data.table and Excel call a nameless first column. Real columns have these names too.
_STAND_IN = re.compile(r"X(\.\d+)?|V1|Column ?1")
_SECOND_STAND_IN = re.compile(r"Y|V2|Column ?2")
_CHANCE, _LEAST_DENSITY, _FEWEST_ROWS = 1e-3, 0.05, 10


def _guess_indexes(frame: Any, kinds: Mapping[str, str], declared: Collection[str]) -> dict[str, Guess]:
    """The columns that are, or may be, a row index. Where rows are sorted by label, an index leaks the label."""
    has_header = not all(map(_NAMELESS.fullmatch, kinds))
    has_own_names = not any(map(_SECOND_STAND_IN.fullmatch, kinds))
    found, is_leading = {}, True
    for name, kind in kinds.items():
        is_nameless = bool(_NAMELESS.fullmatch(name))
        is_index_name = bool(_INDEX_NAME.fullmatch(name)) or (has_header and is_nameless)
        if name in declared:
            if frame[name].nunique() >= _NEARLY_ALL * len(frame):
                found[name] = Guess(IGNORED, _ROW_INDEX)
        elif _READ_BACK.fullmatch(name) or (is_leading and is_index_name):
            if _could_name_rows(frame[name], kind):
                found[name] = Guess(IGNORED, _ROW_INDEX)
        elif is_leading:
            is_leading = has_own_names and bool(_STAND_IN.fullmatch(name))
            if kind != "number" or len(frame) < _FEWEST_ROWS or _TIME_WORDS.intersection(_words(name)):
                continue
            column = frame[name]
            is_distinct = column.is_unique and column.min() >= 0 and _could_name_rows(column, kind)
            if (is_leading and is_distinct) or (is_nameless and _numbers_rows(column)):
                doubt = (
                    f"{name!r} was taken for a row index and ignored. If it is a measurement, pass --number {name!r}."
                )
                found[name] = Guess(IGNORED, _ROW_INDEX, doubt)
            elif _numbers_rows(column):
                doubt = (
                    f"{name!r} is learnt from, but looks like a row index: its whole numbers lie close and never "
                    f"repeat. An index can give the target away, so pass --ignore {name!r} if it is one, or else "
                    f"--number {name!r}."
                )
                found[name] = Guess("number", warning=doubt)
    return found


def _could_name_rows(column: Any, kind: str) -> bool:
    """Text or whole numbers, many of them different. An index repeats where tables were stacked."""
    distinct = column.nunique()
    if kind == "date" or (distinct < len(column) and distinct <= max(len(column) / 4, 5)):
        return False
    if kind == "text" or _is_whole(column):
        return True
    # R calls the copies of row 12 "12.1", "12.2" and so on.
    fractions, counts = np.unique((as_floats(column) % 1).round(6), return_counts=True)
    is_copied = (
        fractions[0] == 0
        and len(counts) > 1
        and 3 * counts[0] > len(column)
        and fractions[1:][counts[1:].argmax()] == 0.1
    )
    return bool(is_copied and distinct >= _NEARLY_ALL * len(column))


def _numbers_rows(column: Any) -> bool:
    """Whether these are row numbers with gaps, in any order: measurements that lie so close together would repeat."""
    if len(column) < _FEWEST_ROWS or not _is_whole(column):
        return False
    values = np.sort(as_floats(column))
    steps, span = np.diff(values), values[-1] - values[0] + 1
    if values[0] < 0 or steps.min() != 1 or len(values) < _LEAST_DENSITY * span:
        return False
    # This is the chance that as many even draws from the span all differ.
    return bool(np.log1p(-np.arange(len(values)) / span).sum() < np.log(_CHANCE))


def _is_whole(column: Any) -> bool:
    return bool((as_floats(column) % 1 == 0).all())
