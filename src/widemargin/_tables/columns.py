"""Count what the cells of each column look like, and decide from the counts how the column is read.

The counts do not grow with the rows. Where a column is ambiguous, the error names the cell and the flag to pass.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from .block import Block, quoted
from .cells import DURATION, FIRST_SHORT_YEAR, NO_DATE, ORDERS, Cells
from .names import find_column, listed, match_names
from .options import Habits, Kind, TableOptions, WarningNote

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
        self._ends |= {f"short {order}": np.full((2, width), NO_DATE) for order in ORDERS}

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

    def short_years(self, order: str, column: int) -> list[int]:
        """The first and the last year of those that have two digits."""
        return [
            1970 + int(year) for year in self._ends[f"short {order}"][:, column].astype("datetime64[Y]").view(np.int64)
        ]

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
        for order, dates in cells.dates.items() if is_date.any() else ():
            for key, own in ((order, dates), (f"short {order}", np.where(cells.has_short_year, dates, NO_DATE))):
                stacked = np.vstack([self._ends[key], own[block.codes]])
                self._ends[key][:] = np.fmin.reduce(stacked), np.fmax.reduce(stacked)
        is_word = cells.is_word[block.codes]
        for column in np.flatnonzero(is_word.any(axis=0)):
            if len(self.words[column]) <= FEW_WORDS:
                codes = np.unique(block.codes[is_word[:, column], column])[: FEW_WORDS + 1]
                self.words[column].update(block.values.take(codes).to_pylist())


_RARE_SHARE = 0.1
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# Amounts of this form have a decimal point. "R$ 5,799", "€ 1,799" and "1,799 €" may have three decimals, as fuel does.
_CURRENCY_WITH_A_POINT = r"(?:(?<!R)\$|[£¥₹₩₱₪฿₦]|USD|GBP|JPY|CAD|AUD|CHF|INR)"
_MONEY_WITH_A_POINT = re.compile(rf"{_CURRENCY_WITH_A_POINT}\s*[-+(]*\d")
# These are written with either mark, but those who write a decimal comma seldom separate cells with a comma.
_MONEY_BETWEEN_COMMAS = re.compile(rf"€[-+(]*\d|\d\s*{_CURRENCY_WITH_A_POINT}")
# Dates that spread wider than this, some with two-digit years, are likely to belong to another century in part.
_MOST_SHORT_YEARS = 70
_MOST_YEARS_OUTSIDE = 20  # of the training file's range


@dataclass(frozen=True)
class Column:
    place: int
    name: str
    kind: Kind
    spelling: str  # the decimal mark of numbers, or the order of dates
    unit: str = ""
    shows_mark: bool = False  # whether some cell holds a decimal or a thousands mark


def decide_columns(
    survey: ColumnSurvey,
    names: Mapping[int, str],
    options: TableOptions,
    schema: Mapping[str, Kind] | None,
    delimiter: str | None,
    notes: list[str],
) -> list[Column]:
    """`names` has the columns to read, by their place in the file."""
    renamed = match_names(list(names.values()), schema or ())
    given: dict[str, Kind] = {}
    flags: dict[Kind, list[str]] = {"number": list(options.number_column), "text": list(options.text_column)}
    for kind, wanted in flags.items():
        given |= {find_column(names.values(), name): kind for name in wanted}
    if schema is not None:
        given = {name: schema[renamed[name]] if name in renamed else given.get(name, "text") for name in names.values()}

    rules = _ColumnRules(survey, names, options)
    units = {place: rules.unit(place) for place in names}
    kinds = {place: given.get(name) or rules.kind(place) for place, name in names.items()}
    for place, kind in kinds.items():
        rules.check(place, kind, is_given=names[place] in given)
        if kind == "number" and options.habits is not None:
            name = renamed.get(names[place], names[place])
            rules.compare_units(place, units[place], options.habits.get("units", {}).get(name, ""))
    spellings = rules.decimal_marks([place for place, kind in kinds.items() if kind == "number"], delimiter)
    spellings |= rules.date_orders([place for place, kind in kinds.items() if kind == "date"])
    for sentence, places in rules.notes.items():
        notes.append(type(sentence)(f"{listed([names[place] for place in places], 5)}: {sentence}"))
    return [
        Column(at, renamed.get(name, name), kinds[at], spellings.get(at, ""), units[at], rules.shows_mark.item(at))
        for at, name in names.items()
    ]


def habits_of(columns: list[Column], delimiter: str | None) -> Habits:
    numbers = [column for column in columns if column.kind == "number"]
    units = {column.name: column.unit for column in numbers if column.unit}
    units |= {column.name: DURATION for column in columns if column.unit == DURATION}
    habits: Habits = {"delimiter": delimiter, "units": units}
    if len(marks := {column.spelling for column in numbers if column.shows_mark}) == 1:
        habits["decimal"] = marks.pop()
    return habits


class _ColumnRules:
    """Each method takes a column's place in the file. `notes` maps a sentence to the columns that it applies to."""

    def __init__(self, survey: ColumnSurvey, names: Mapping[int, str], options: TableOptions) -> None:
        self.survey, self.traits, self.names, self.options = survey, survey.traits, names, options
        self.notes: dict[str, list[int]] = defaultdict(list)
        self.shows_mark = np.any([self.traits[name].counts for name in ("not .", "not ,", "either mark")], axis=0)

    def count(self, trait: str, place: int) -> int:
        return self.traits[trait].counts.item(place)

    def note(self, place: int, sentence: str) -> None:
        self.notes[sentence].append(place)

    def error(self, place: int, message: str) -> ValueError:
        return ValueError(f"column {self.names[place]!r} {message}")

    def as_text(self, place: int) -> str:
        return f"--text-column {self.names[place]!r}"

    def kind(self, place: int) -> Kind:
        """What the column mostly is. A few cells of another kind are for `check` to refuse."""
        numbers, dates = self.count("number", place), self.count("date", place)
        kind: Kind = "date" if dates > numbers else "number"
        values, others = max(numbers, dates), self.count(f"not {kind}", place)
        if kind == "number" and self.count("code", place):
            self.note(place, "read as text, to keep leading zeros or every digit. --number-column reads numbers.")
            return "text"
        if not others:
            return kind if values else "text"
        is_measured = kind == "date" or self.count("measure", place) > 0
        is_rare = others <= _RARE_SHARE * (values + others) or (others == 1 and values > 1)
        is_one_word = len(self.survey.words[place]) <= FEW_WORDS and 2 * values > others
        # Small whole numbers beside a word that recurs are categories: 0, 1, 2, 3+.
        if (is_rare or is_one_word) if is_measured else (is_rare and (others < 3 or 50 * others < values)):
            return kind
        if values > others:
            self.note(place, f"read as text, since not every cell is a {kind}.")
        return "text"

    def check(self, place: int, kind: Kind, is_given: bool) -> None:
        if self.count(trait := "missing word" if kind == "text" else "missing number", place):
            remedy = " --not-missing keeps such a word." if kind == "text" else ""
            self.note(place, f"{self.traits[trait].cell(place)} means a missing value.{remedy}")
        if kind == "text":
            return
        other_way = "" if is_given else f", or {self.as_text(place)} if the column is text"
        if count := self.count(f"not {kind}", place):
            misfits = self.traits[f"not {kind}"]
            raise self.error(
                place,
                f"{'should hold' if is_given else 'holds'} {kind}s, but has {misfits.first(place)}"
                f"{f' and {count - 1:,} more such cells' * (count > 1)}. Correct it, or pass "
                f"--missing {misfits.cell(place)} if it means no value{other_way}.",
            )
        units = {unit: trait for unit, trait in self.survey.units.items() if trait.counts[place]}
        # A currency sign on some cells only changes no amount.
        named = [unit for unit in units if unit]
        if kind == "number" and (len(named) > 1 or (len(units) > 1 and named[0] not in ("$", "€", "£", "¥"))):
            first, second, *_ = (trait.first(place) for trait in units.values())
            raise self.error(place, f"mixes units: {first} and {second}. Write them in one unit{other_way}.")
        if kind == "number" and named:
            meaning = "5% was read as 0.05" if named[0] == "%" else f"the unit {named[0]!r} was dropped"
            self.note(place, "durations were read as seconds." if named[0] == DURATION else f"{meaning}.")

    def unit(self, place: int) -> str:
        return next((unit for unit, trait in self.survey.units.items() if unit and trait.counts[place]), "")

    def compare_units(self, place: int, unit: str, trained: str) -> None:
        if unit and trained and unit != trained:
            cell = self.survey.units[unit].first(place)
            raise self.error(place, f"has {cell}, and the training file's unit is {trained!r}. Convert it.")
        if trained == DURATION and not unit and self.survey.units[""].counts[place]:
            self.note(place, WarningNote("the training file has durations, so these numbers are taken for seconds."))
        if unit != trained and "%" in (unit, trained) and self.survey.units[unit].counts[place]:
            sides = (
                "The training file has percentages and this one has not"
                if trained
                else "Only this file has percentages"
            )
            self.note(place, f"{sides}, so check the scale: 5% is 0.05.")

    def _possible(self, place: int, spellings: list[str], flag: str, given: str | None) -> list[str]:
        """The spellings that fit every cell of the column."""
        spellings = [given] if given else spellings
        if possible := [spelling for spelling in spellings if not self.count(f"not {spelling}", place)]:
            return possible
        cells = " and ".join(self.traits[f"not {spelling}"].first(place) for spelling in spellings[:2])
        if given:
            raise self.error(place, f"has {cells}, which does not fit {flag} {given!r}.")
        raise self.error(place, f"has {cells}, which no one {flag} fits. Correct one, or pass {self.as_text(place)}.")

    def _is_grouped_money(self, place: int, delimiter: str | None) -> bool:
        if not self.count("either mark, with a comma", place) or not (unit := self.unit(place)):
            return False
        cell = unicodedata.normalize("NFKC", self.survey.units[unit].cells[place])
        return bool(_MONEY_WITH_A_POINT.search(cell) or (delimiter == "," and _MONEY_BETWEEN_COMMAS.search(cell)))

    def decimal_marks(self, places: list[int], delimiter: str | None) -> dict[int, str]:
        """A column's own cells decide, then the other columns, then the training file, and then a currency."""
        possible = {place: self._possible(place, [".", ","], "--decimal", self.options.decimal) for place in places}
        shown = {marks[0] for marks in possible.values() if len(marks) == 1}
        money = {place for place in places if self._is_grouped_money(place, delimiter)}
        chosen, habits = {}, self.options.habits or {}
        for place, marks in possible.items():
            if len(marks) > 1 and self.count("either mark", place):
                if len(shown) == 1:
                    marks = list(shown)
                elif "decimal" in habits and habits.get("delimiter") == delimiter:
                    marks = [habits["decimal"]]
                elif place in money or (money and not shown):
                    self.note(place, "the point is the decimal mark, and the comma groups thousands.")
                # Those who group thousands with a point seldom separate cells with a comma.
                elif (
                    self.count("either mark, with a comma", place)
                    or delimiter not in (",", " ", None)
                    or habits.get("decimal") == ","
                ):
                    raise self.error(
                        place,
                        f"has {self.traits['either mark'].first(place)}, where the mark may start decimals or group "
                        "thousands. Say which is the decimal mark, with --decimal . or --decimal ,",
                    )
            chosen[place] = marks[0]
            if marks[0] == "," and not self.options.decimal:
                self.note(place, "the comma is the decimal mark.")
        return chosen

    def _may_start_with_year(self, place: int, orders: list[str]) -> bool:
        """Whether 24/01/15 may start with the year. If it does, reading its days as years scatters the dates."""
        if "ymd" not in orders or not self.count("three pairs", place):
            return False
        other, own = (self.survey.years_spanned(order, place) for order in (orders[0], "ymd"))
        return self.count("hyphened pairs", place) > 0 or other > 2 * own + 3

    def _check_century(self, place: int, order: str) -> None:
        """The century is never guessed from the cells, or one date would be read in two ways in two files."""
        years = f"{FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}"
        name, options = self.names[place], self.options
        note = f"two-digit years were read as {years}. Write others with four digits."
        spanned, (first, last) = self.survey.years_spanned(order, place), self.survey.short_years(order, place)
        if options.habits is not None:
            trained = options.trained_years or {}
            low, high = trained.get(match_names([name], trained).get(name, name), (first, last))
            if first < low - _MOST_YEARS_OUTSIDE or last > high + _MOST_YEARS_OUTSIDE:
                note = WarningNote(
                    f"{note} Here they give {first} to {last}, and the training file's dates lie around {low:.0f} to "
                    f"{high:.0f}, so some may be a century out."
                )
        elif spanned > _MOST_SHORT_YEARS:
            doubt = f"its dates span {spanned:.0f} years, so some may be a century out."
            if not (options.date_order or match_names([name], options.wanted) or str(place + 1) in options.wanted):
                raise self.error(
                    place,
                    f"has two-digit years, such as {self.traits['short year'].first(place)}. Read as {years}, {doubt} "
                    f"Write the years with four digits, or pass --date-order {order} if that reading is right.",
                )
            note = WarningNote(f"{note} Read so, {doubt}")
        self.note(place, note)

    def date_orders(self, places: list[int]) -> dict[int, str]:
        """A column's own cells decide, and then the other columns. Dates with points start with the day."""
        possible = {}
        for place in places:
            orders = self._possible(place, list(ORDERS), "--date-order", self.options.date_order)
            if len(orders) > 1 and not self._may_start_with_year(place, orders):
                orders = [order for order in orders if order != "ymd"]
            possible[place] = orders
        shown = {orders[0] for orders in possible.values() if len(orders) == 1}
        chosen = {}
        for place, orders in possible.items():
            trait = "three pairs" if "ymd" in orders else "either order"
            is_ambiguous = self.count(trait, place) > 0
            if len(orders) > 1 and is_ambiguous:
                if len(shown) != 1 or not shown <= set(orders):
                    flags = " or ".join(f"--date-order {order} ({_ORDER_NAMES[order]})" for order in orders)
                    raise self.error(
                        place, f"has {self.traits[trait].first(place)}, which reads two ways. Pass {flags}."
                    )
                orders = list(shown)
            chosen[place] = orders[0]
            if self.count("short year", place):
                self._check_century(place, orders[0])
            if (is_ambiguous or self.count("dotted", place)) and not self.options.date_order:
                self.note(place, f"dates were read {_ORDER_NAMES[orders[0]]}.")
        return chosen
