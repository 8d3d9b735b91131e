"""What cells are worth as numbers, under either decimal mark."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CURRENCY = r"\p{Sc}|US\$|R\$|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł|Kč"
_UNIT = r"%|[kcmμ]?m[23]?|[kmμ]?g|[mc]?[lL]|lbs?|oz|ft|in|m?s|sec|min|h|days?|years?|km/h|mph|°[CF]?|kWh?|[kMG]B"
_DRESSED = (
    rf"^(?P<open>\(?)(?P<sign>[-+]?) ?(?P<before>{_CURRENCY}|) ?(?P<open_late>\(?)(?P<sign_late>[-+]?)"
    r"(?P<digits>[\d.,' ]*\d\.?)(?P<power>[eE][-+]?\d+|)"
    rf"(?P<minus>-?) ?(?P<after>{_CURRENCY}|{_UNIT}|)(?P<close>\)?)$"
)


@dataclass(frozen=True)
class Numbers:
    by_mark: dict[str, np.ndarray]  # NaN where a cell is no number with that decimal mark
    units: np.ndarray  # into unit_names
    unit_names: list[str]  # the first is "", for none
    is_code: np.ndarray  # as a number it would lose something: leading zeros, or digits past a float's


def matches(cells: pa.Array, pattern: str, among: np.ndarray | None = None) -> np.ndarray:
    """Only the cells that `among` marks are tried, since a pattern costs more than parsing a number does."""
    if among is None:
        return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
    found = among.copy()
    found[among] = matches(cells.filter(among), pattern)
    return found


def named_groups(cells: pa.Array, pattern: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """The places of the cells that match, and their groups."""
    places = np.flatnonzero(matches(cells, pattern))
    found = pc.extract_regex(cells.take(places), pattern)
    return places, {field.name: found.field(field.name) for field in found.type}


def joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))


def read_numbers(cells: pa.Array, is_stored: np.ndarray) -> Numbers:
    """`is_stored` marks what a workbook or Parquet file holds as a number, which no decimal mark can change."""
    by_mark = {mark: np.full(len(cells), np.nan) for mark in ".,"}
    is_plain = matches(cells, _PLAIN)
    by_mark["."][is_plain] = cells.filter(is_plain).cast(pa.float64()).to_numpy()
    point, length = pc.find_substring(cells, ".").to_numpy(), pc.binary_length(cells).to_numpy()
    by_mark[","] = np.where(is_stored | (point < 0), by_mark["."], np.nan)
    # 1.234 may also be a thousand and more.
    is_grouped = matches(cells, r"^[-+]?[1-9]\d{0,2}\.\d{3}$", ~is_stored & (length == point + 4))
    by_mark[","][is_grouped] = np.rint(1000 * by_mark["."][is_grouped])
    is_code = matches(cells, r"^(0\d+|\d{17,})$", ~is_stored & (point < 0))

    rest = np.flatnonzero(~is_stored & ~is_plain)
    places, part = named_groups(cells.take(rest), _DRESSED)
    places = rest[places]
    signs = joined(*(part[name] for name in ("open", "open_late", "sign", "sign_late", "minus", "close")))
    sign = np.select([matches(signs, r"^\+?$"), matches(signs, r"^(-|\(\))$")], [1.0, -1.0], np.nan)
    units = joined(part["before"], part["after"])
    divisor = np.where(matches(units, "%"), 100, 1)
    for mark, other in (".,", ",."):
        grouped = "|".join(rf"[1-9]\d{{0,2}}([{gap}]\d{{3}})+" for gap in (other, " ", "'"))
        lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
        fits = matches(part["digits"], rf"^((\d+|{grouped}{lakhs})([{mark}]\d*)?|[{mark}]\d+)$")
        digits = pc.replace_substring_regex(part["digits"].filter(fits), f"[{other} ']", "")
        spelt = joined(pc.replace_substring(digits, mark, "."), part["power"].filter(fits))
        by_mark[mark][places[fits]] = sign[fits] * spelt.cast(pa.float64()).to_numpy() / divisor[fits]
        by_mark[mark][np.isinf(by_mark[mark])] = np.nan

    encoded = units.dictionary_encode()
    names = ["", *(name for name in encoded.dictionary.to_pylist() if name)]
    unit_of = np.zeros(len(cells), np.intp)
    renumbered = np.array([names.index(name) for name in encoded.dictionary.to_pylist()], np.intp)
    unit_of[places] = renumbered[encoded.indices.to_numpy()]
    return Numbers(by_mark, unit_of, names, is_code)
