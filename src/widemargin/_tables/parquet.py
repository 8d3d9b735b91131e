"""A Parquet file, as the cells that a text file would hold, so that one set of rules reads them both."""

import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .block import BLOCK_CELLS, STORED_NUMBER, Block, check_width
from .names import match_names
from .options import TableOptions
from .source import check_unpacked_size, failing_as

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0e-\x1f]")
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_BYTES = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_binary_view)


@dataclass(frozen=True)
class _Field:
    """A field of the file, read as one column or, if it has a `length`, as a column for each item of its lists."""

    place: int
    name: str
    length: int = 0

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{item}]" for item in range(self.length)] or [self.name]

    def columns(self, batch: pa.RecordBatch) -> list[pa.Array]:
        column = _plain(batch[self.place])
        if not self.length:
            return [column]
        # A missing list holds no items, and is a missing value in every column.
        is_null = column.is_null().to_numpy(zero_copy_only=False)
        items, starts = column.flatten(), (np.cumsum(~is_null) - 1) * self.length
        return [items.take(pa.array(starts + item, mask=is_null)) for item in range(self.length)]


def parquet_blocks(
    file: IO[bytes], options: TableOptions, notes: list[str]
) -> tuple[list[str], Iterator[Block], list[str]]:
    """The column names, the rows, which count from 1, and the named levels of the index that may number them."""
    import pyarrow.parquet as pq

    size = file.seek(0, 2)
    with failing_as("Parquet"):
        parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        facts, schema = parquet.metadata, parquet.schema_arrow
        levels = (schema.pandas_metadata or {}).get("index_columns", [])
    check_width(len(schema))
    stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    check_unpacked_size(max(stored, facts.num_rows * len(schema)), size)
    most_rows = max((facts.num_rows << 24) // max(stored, 1), 100)
    fields = _choose_fields(parquet, min(most_rows, 1000), options, notes)
    names = [name for field in fields for name in field.names]
    check_width(len(names))
    check_unpacked_size(facts.num_rows * len(names), size)

    def blocks() -> Iterator[Block]:
        batches, first = parquet.iter_batches(min(max(BLOCK_CELLS // len(names), 100), most_rows)), 1
        while True:
            with failing_as("Parquet"):
                if (batch := next(batches, None)) is None:
                    return
                columns = [column for field in fields for column in field.columns(batch)]
                floats = {} if options.missing else _finite_floats(columns)
                cells = [
                    _stand_in_cells(floats[k]) if k in floats else _column_text(one) for k, one in enumerate(columns)
                ]
            block = Block.of_cells(np.arange(first, first + len(batch)), pa.concat_arrays(cells), by_column=True)
            yield replace(block, floats=floats)
            first += len(batch)

    index = [field.name for field in schema if field.name in levels and not _is_measured(_plain_type(field.type))]
    return names, blocks() if names else iter(()), index


def _choose_fields(parquet: Any, batch_rows: int, options: TableOptions, notes: list[str]) -> list[_Field]:
    """An unnamed index, or a field that no cell can stand for, is read only if it is asked for by name."""
    schema, fields = parquet.schema_arrow, list[_Field]()
    wanted = match_names(schema.names, options.wanted)
    for place, field in enumerate(schema):
        name, kind, length, reason = field.name, _plain_type(field.type), 0, ""
        batches = (_plain(batch[0]) for batch in parquet.iter_batches(batch_rows, columns=[name]))
        if _UNNAMED_INDEX.fullmatch(name):
            reason = "is the file's row index"
        elif _is_bytes(kind):
            with failing_as("Parquet"):
                is_text = all(_as_text(cell) is not None for batch in batches for cell in batch.drop_null().to_pylist())
            reason = "" if is_text else "holds identifiers or other bytes that are not text"
        elif isinstance(kind, _LISTS) and _is_number(kind.value_type):
            length = _list_length(name, batches, options)
            reason = "" if length else "holds lists that are empty or differ in length"
        elif pa.types.is_nested(kind):
            reason = f"holds {str(kind)[:80]!r}, which is not a list of numbers"
        is_copied = options.wants_all and not _UNNAMED_INDEX.fullmatch(name)
        if name in wanted or (is_copied if reason else not length):
            fields.append(_Field(place, name))
        elif reason and not _UNNAMED_INDEX.fullmatch(name):
            remedy = " --number, --category, --date or --text keeps it." * (options.habits is None)
            notes.append(f"Left out {name!r}, which {reason}.{remedy}")
        if length and (name not in wanted or f"{name}[0]" in options.wanted):
            fields.append(_Field(place, name, length))
            notes.append(f"{name!r} holds lists of {length:,} numbers, which are the columns {name + '[0]'!r} onward.")
    _check_numbering(schema.names, [name for field in fields for name in field.names], options)
    return fields


def _list_length(name: str, batches: Iterator[pa.Array], options: TableOptions) -> int:
    """The one length of a field's lists, or 0. It must be the training file's, if a model needs the items."""
    with failing_as("Parquet"):
        lengths = {n for batch in batches for n in pc.list_value_length(batch).drop_null().unique().to_pylist()}
    trained = sum(column.startswith(f"{name}[") for column in set(options.wanted)) * (options.habits is not None)
    if trained and (others := lengths - {trained}):
        raise ValueError(f"{name!r} has a list of {min(others):,} numbers, and the training file's have {trained:,}.")
    return trained or (lengths.pop() if len(lengths) == 1 else 0)


def _check_numbering(stored: list[str], read: list[str], options: TableOptions) -> None:
    """A column's number must not pick another column than the one that stands there in the file."""
    for wanted in options.wanted:
        if wanted.isdecimal() and wanted not in read:
            place = slice(int(wanted) - 1, int(wanted))
            if stored[place] and stored[place] != read[place]:
                raise ValueError(f"its columns move as they are read, so name column {wanted}: {stored[place][0]!r}.")


def _plain_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _plain(column: pa.Array) -> pa.Array:
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _is_bytes(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _BYTES)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_measured(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_temporal(kind))


def _finite_floats(columns: list[pa.Array]) -> dict[int, np.ndarray]:
    """A 32-bit 0.1 is the number that it is printed as, and not the one that it widens to."""
    columns = [one.cast(pa.string()).cast(pa.float64()) if one.type == pa.float32() else one for one in columns]
    floats = {k: one.to_numpy(zero_copy_only=False) for k, one in enumerate(columns) if one.type == pa.float64()}
    return {k: values for k, values in floats.items() if not np.isinf(values).any()}


def _stand_in_cells(floats: np.ndarray) -> pa.Array:
    return pa.array([STORED_NUMBER + "0.5", ""], pa.large_string()).take(np.isnan(floats).astype(np.int8))


def _column_text(column: pa.Array) -> pa.Array:
    kind, text = column.type, pa.large_string()
    if pa.types.is_nested(kind) or _is_bytes(kind):
        to_text: Any = _bytes_text if _is_bytes(kind) else str
        return pa.array(["" if value is None else to_text(value) for value in column.to_pylist()], text)
    if pa.types.is_duration(kind):
        column = pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True)
    cells = column.cast(text)
    if _is_number(column.type):
        cells = pc.binary_join_element_wise(pa.scalar(STORED_NUMBER, text), cells, pa.scalar("", text))
    return cells.fill_null("")


def _as_text(cell: bytes) -> str | None:
    """Some writers store strings as plain bytes."""
    try:
        text = cell.decode()
    except UnicodeDecodeError:
        return None
    return None if _CONTROL_CHARACTER.search(text) else text


def _bytes_text(cell: bytes) -> str:
    if (text := _as_text(cell)) is not None:
        return text
    return str(uuid.UUID(bytes=cell)) if len(cell) == 16 else "0x" + cell.hex()
