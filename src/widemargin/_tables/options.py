"""What a user can say about a table file, and the limits on one. `--help` imports it, so it must stay light."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

Kind = Literal["number", "date", "text"]

MAX_COLUMNS = 100_000
MAX_CELL_LENGTH = 1_000_000
MAX_LINE_LENGTH = 16_000_000
MAX_SHEET_ROWS = 1_048_576  # Excel's own
MAX_SHEET_COLUMNS = 16_384
MAX_UNPACKING_RATIO = 500
FREE_UNPACKED_BYTES = 256 << 20  # Up to this size, any ratio is accepted.

_CHOICES = {
    "format": ("csv", "tsv", "xlsx", "parquet", "arff", "libsvm"),
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
    "shift_features": (-1, 0, 1),
}


class WarningNote(str):
    """A note on a guess that may well be wrong. The command prints it as a warning."""


def kind_of_note(note: str) -> str:
    return "warning" if isinstance(note, WarningNote) else "note"


class Habits(TypedDict, total=False):
    """How a file writes its values. A model keeps its training file's, to notice a file that does it otherwise."""

    delimiter: str | None
    decimal: str
    units: dict[str, str]  # by column, for those that have one
    features: list[int]  # the lowest and the highest index in LIBSVM text
    words: list[str]  # categories that could be taken for the start of a row of totals
    encoding: str  # the one that --encoding named, for text that is not plainly Unicode


@dataclass(frozen=True)
class TableOptions:
    """Each field before `habits` is the flag of the same name. None means that the file's content decides."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    no_header: bool = False
    header_row: int | None = None
    skip_line: Sequence[int] = ()
    pad_rows: bool = False
    no_quotes: bool = False
    sheet: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    text_column: Sequence[str] = ()
    number_column: Sequence[str] = ()
    shift_features: int | None = None
    habits: Habits | None = None  # the training file's
    trained_years: Mapping[str, tuple[float, float]] | None = None  # the range of each column of dates
    wanted: Sequence[str] = ()  # columns that are asked for by name, and so are read even if they are an index
    wants_all: bool = False  # every named column is to be copied

    def __post_init__(self) -> None:
        for field, choices in _CHOICES.items():
            if (value := getattr(self, field)) not in (None, *choices):
                flag = field.replace("_", "-")
                raise ValueError(f"--{flag} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"--delimiter must be one character, 'tab' or 'space', not {delimiter!r}.")
        object.__setattr__(self, "delimiter", delimiter)
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(f"--header-row counts from 1, so it cannot be {self.header_row}.")
        if self.header_row is not None and self.no_header:
            raise ValueError("--header-row and --no-header contradict each other: pass one of them.")
