"""Read a table's files on a cluster's workers, and leave its rows there."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from operator import attrgetter
from typing import Any

import numpy as np

from .._arrays import slice_rows, spans
from .._cluster.rows import RemoteRows
from .._io.table import MOST_NOTES, Kind, Table, TableOptions, no_rows, outline_of, read_table
from .._io.table_files import about_files, common_kinds, files_of


def read_on_workers(client: Any, source: str, options: TableOptions, schema: Mapping[str, Kind] | None = None) -> Table:
    """As `read_table`, but `frame`, `cells` and `features` are RemoteRows."""
    files = files_of(source)
    if source == "-" or (os.path.exists(files[0]) and not os.path.isfile(files[0])):
        raise ValueError("The workers read the data themselves, so it must be in files, and not in a pipe.")
    paths, threads = [os.path.abspath(file) for file in files], client.nthreads()
    if schema is None and len(files) > 1:
        schema = common_kinds(client.gather(client.map(outline_of, paths, options=options, pure=False)))
    tables = client.map(read_table, paths, options=options, schema=schema, pure=False)
    found = client.gather(client.map(_summary, tables))
    kinds, notes, is_matrix = found[0].kinds, about_files(files), found[0].features
    homes, share = cycle(sorted(threads)), -(-sum(threads.values()) // len(files))
    pieces, lengths, lines, before = [], list[int](), [], 0
    for file, table, own in zip(files, tables, found, strict=True):
        for rows in spans(len(own.lines), -(-len(own.lines) // share)):
            place = {"workers": [next(homes)], "allow_other_workers": True}
            pieces.append(client.submit(_piece, table, rows, sum(lengths), file, files[0], [*kinds], **place))
            lengths.append(rows.stop - rows.start)
        notes += [note for note in own.notes if note not in notes]
        lines.append(own.lines + before)
        before += int(own.lines.max(initial=0))
    if not pieces:
        raise no_rows(source)
    frame, cells, features = (
        RemoteRows(client, client.map(attrgetter(name), pieces, pure=False), lengths)
        for name in ("frame", "cells", "features")
    )
    whole = Table(frame, kinds, cells, np.concatenate(lines), notes[:MOST_NOTES], features if is_matrix else None)
    return replace(whole, habits=found[0].habits)


def _summary(table: Table) -> Table:
    return replace(table, frame=None, cells=None, features=table.features is not None)


def _piece(table: Table, rows: slice, first_row: int, file: str, first_file: str, names: list[str]) -> Table:
    table, index = table.like(file, first_file, names), range(first_row, first_row + rows.stop - rows.start)
    frame, cells = (part.iloc[rows].set_axis(index) for part in (table.frame, table.cells))
    features = None if table.features is None else slice_rows(table.features, rows)
    return replace(table, frame=frame, cells=cells, features=features)
