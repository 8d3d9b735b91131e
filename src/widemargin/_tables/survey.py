"""Count, over a whole file, what the cells of each column look like. Its size does not grow with the rows."""

from collections import defaultdict
from functools import partial

import numpy as np

from .block import Block, quoted
from .cells import NO_DATE, ORDERS, Cells

FEW_WORDS = 3


class TraitCounts:
    """For each column, how many cells have some trait, and the first that does."""

    def __init__(self, width: int) -> None:
        self.counts = np.zeros(width, np.int64)
        self.lines = np.zeros(width, np.int64)
        self.cells = np.full(width, "", object)
        self.files = np.full(width, "", object)

    def merge(self, other: "TraitCounts", places: list[int], file: str) -> None:
        is_first = self.counts == 0
        self.lines[is_first], self.cells[is_first] = other.lines[places][is_first], other.cells[places][is_first]
        self.files[is_first] = f" of {file}"
        self.counts += other.counts[places]

    def add(self, block: Block, has_trait: np.ndarray) -> None:
        if not has_trait.any():
            return
        found = has_trait[block.codes]
        counts = found.sum(axis=0)
        columns = np.flatnonzero((counts > 0) & (self.counts == 0))
        rows = found[:, columns].argmax(axis=0)
        self.lines[columns] = block.lines[rows]
        self.cells[columns] = [cell[:100] for cell in block.values.take(block.codes[rows, columns]).to_pylist()]
        self.counts += counts

    def cell(self, column: int) -> str:
        return quoted(self.cells[column].strip())

    def first(self, column: int) -> str:
        return f"{self.cell(column)} on line {self.lines[column]}{self.files[column]}"


class ColumnSurvey:
    """The keys of `traits` are those of `found` in `add`, and the keys of `units` are units such as "kg"."""

    def __init__(self, width: int) -> None:
        self.traits: dict[str, TraitCounts] = defaultdict(partial(TraitCounts, width))
        self.units: dict[str, TraitCounts] = defaultdict(partial(TraitCounts, width))
        self.words: list[set[str]] = [set() for _ in range(width)]  # up to one more than FEW_WORDS
        self._ends = {order: np.full((2, width), NO_DATE) for order in ORDERS}

    def merge(self, other: "ColumnSurvey", places: list[int], file: str) -> None:
        """Add another file's survey, which has these columns at `places`."""
        for own, others in ((self.traits, other.traits), (self.units, other.units)):
            for name, trait in others.items():
                own[name].merge(trait, places, file)
        for words, place in zip(self.words, places, strict=True):
            words.update(other.words[place] if len(words) <= FEW_WORDS else ())
        for order, ends in self._ends.items():
            first, last = other._ends[order][:, places]
            ends[:] = np.fmin(ends[0], first), np.fmax(ends[1], last)

    def years_spanned(self, order: str, column: int) -> float:
        first, last = self._ends[order][:, column]
        return float((last - first) / np.timedelta64(365, "D"))

    def add(self, block: Block, cells: Cells) -> None:
        point, comma = cells.numbers.by_mark["."], cells.numbers.by_mark[","]
        is_date = cells.is_date & ~cells.is_number
        is_ambiguous = is_date & (cells.dates["dmy"] != cells.dates["mdy"])
        is_dotted = cells.dates_like(r"^\d\d?\.")
        found = {
            "filled": ~cells.is_blank,
            "missing word": cells.is_missing & ~cells.is_blank,
            "missing number": cells.is_missing_number & ~cells.is_blank,
            "number": cells.is_number,
            "not number": ~cells.is_number & ~cells.is_missing_number,
            "measure": cells.is_number & ~np.isin(point, np.arange(21)),
            "code": cells.numbers.is_code & cells.is_number,
            "not .": cells.is_number & np.isnan(point),
            "not ,": cells.is_number & np.isnan(comma),
            "either mark": (point < comma) | (point > comma),
            "either mark, with a comma": np.abs(point) > np.abs(comma),
            "date": is_date,
            "not date": ~cells.is_date & ~cells.is_missing_number,
            "either order": is_ambiguous & ~is_dotted,
            "dotted": is_ambiguous & is_dotted,
            "short year": is_date & cells.has_short_year,
            "three pairs": cells.dates_like(r"^\d\d[-/.]\d\d[-/.]\d\d(\D|$)"),
            "hyphened pairs": cells.dates_like(r"^\d\d-\d\d-\d\d(\D|$)"),
        } | {f"not {order}": is_date & np.isnat(dates) for order, dates in cells.dates.items()}
        for name, has_trait in found.items():
            self.traits[name].add(block, has_trait)
        for index, unit in enumerate(cells.numbers.unit_names):
            # Zero is the same in any unit.
            self.units[unit].add(block, cells.is_number & (cells.numbers.units == index) & (point != 0))
        for order, ends in self._ends.items() if is_date.any() else ():
            dates = np.vstack([ends, cells.dates[order][block.codes]])
            ends[:] = np.fmin.reduce(dates), np.fmax.reduce(dates)
        is_word = cells.is_word[block.codes]
        for column in np.flatnonzero(is_word.any(axis=0)):
            if len(self.words[column]) <= FEW_WORDS:
                codes = np.unique(block.codes[is_word[:, column], column])[: FEW_WORDS + 1]
                self.words[column].update(block.values.take(codes).to_pylist())
