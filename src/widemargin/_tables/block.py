"""A block of consecutive rows, with each distinct cell stored once, so that it is also parsed once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .options import MAX_CELL_LENGTH, MAX_COLUMNS

Row: TypeAlias = tuple[int, list[str]]  # a line number, and the cells

# This prefix marks a cell that the file stores as a number, so its point is a decimal point. It is a Unicode
# noncharacter, which text does not contain.
STORED_NUMBER = "\ufdd0"
# This one separates the parts of a sheet's duration: as it is shown, in seconds, and as Python prints it.
DURATION_GAP = "\ufdd1"
BLOCK_CELLS = 250_000
_BLOCK_CHARACTERS = 16_000_000
_SCHEMA = pa.schema([("values", pa.large_string())])


def as_shown(cell: str) -> str:
    return cell.removeprefix(STORED_NUMBER).partition(DURATION_GAP)[0]


def quoted(cell: str) -> str:
    cell = as_shown(cell)
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}. LIBSVM text suits wider data.")


@dataclass(frozen=True)
class Block:
    lines: np.ndarray
    codes: np.ndarray  # [row, column], into values
    values: pa.Array
    # Columns that a file stores as floats, by place. They need no parsing, and their cells only mark missing values.
    floats: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_cells(cls, lines: np.ndarray, cells: pa.Array, by_column: bool = False) -> "Block":
        encoded = cells.dictionary_encode()
        codes = encoded.indices.to_numpy().reshape(len(lines), -1, order="F" if by_column else "C")
        is_long = (pc.utf8_length(encoded.dictionary).to_numpy() > MAX_CELL_LENGTH)[codes].any(axis=1)
        if is_long.any():
            raise ValueError(f"line {lines[is_long][0]} has a cell past the limit of {MAX_CELL_LENGTH:,} characters.")
        return cls(lines, codes, encoded.dictionary)

    @classmethod
    def of_rows(cls, rows: Sequence[Row]) -> "Block":
        cells = pa.array([cells for _, cells in rows], pa.large_list(pa.large_string())).flatten()
        return cls.of_cells(np.array([line for line, _ in rows], np.intp), cells)

    @classmethod
    def empty(cls, width: int) -> "Block":
        return cls(np.empty(0, np.intp), np.empty((0, width), np.int32), pa.array([""], pa.large_string()))

    def save(self, file: IO[bytes]) -> None:
        values = np.frombuffer(pa.record_batch([self.values], schema=_SCHEMA).serialize(), np.uint8)
        for array in (self.lines, self.codes, values, np.array([*self.floats]), np.array([*self.floats.values()])):
            np.save(file, array)

    @classmethod
    def load(cls, file: IO[bytes]) -> "Block":
        lines, codes, values, places, floats = (np.load(file) for _ in range(5))
        cells = pa.ipc.read_record_batch(pa.py_buffer(values), _SCHEMA)[0]
        return cls(lines, codes, cells, dict(zip(places.tolist(), floats, strict=True)))


def blocks_of(rows: Iterable[Row]) -> Iterator[Block]:
    """Blocks of bounded size, from rows of one width."""
    held, size = [], 0
    for row in rows:
        held.append(row)
        size += len("".join(row[1]))
        if len(held) * len(row[1]) >= BLOCK_CELLS or size >= _BLOCK_CHARACTERS:
            yield Block.of_rows(held)
            held, size = [], 0
    if held:
        yield Block.of_rows(held)
