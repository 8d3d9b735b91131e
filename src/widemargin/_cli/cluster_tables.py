"""Read a table's files on a cluster's workers, and leave its rows there."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from operator import attrgetter
from typing import Any

import numpy as np

from .._cluster.rows import RemoteRows
from .._core.arrays import slice_rows, spans
from .._tables.options import Kind, TableOptions
from .._tables.reader import ReadPlan, no_rows, plan_reading, read_planned, read_table, survey_file
from .._tables.source import files_of
from .._tables.table import Table, join_tables


def read_on_workers(client: Any, source: str, options: TableOptions, schema: Mapping[str, Kind] | None = None) -> Table:
    """As `read_table`, but `frame`, `cells` and `features` are RemoteRows."""
    files = files_of(source)
    if source == "-" or (os.path.exists(files[0]) and not os.path.isfile(files[0])):
        raise ValueError("The workers read the data themselves, so it must be in files, and not in a pipe.")
    paths, threads = [os.path.abspath(file) for file in files], client.nthreads()
    if len(files) == 1:
        tables = [client.submit(read_table, paths[0], options, schema, pure=False)]
    else:
        surveys = client.gather(client.map(survey_file, paths, options=options, schema=schema, pure=False))
        tables = client.map(
            _read_part, plan_reading(surveys, options, schema), options=options, schema=schema, pure=False
        )
    found = client.gather(client.map(_summary, tables))
    workers, share = cycle(sorted(threads)), -(-sum(threads.values()) // len(files))
    pieces, lengths = [], list[int]()
    for table, own in zip(tables, found, strict=True):
        for rows in spans(len(own.lines), -(-len(own.lines) // share)):
            place = {"workers": [next(workers)], "allow_other_workers": True}
            pieces.append(client.submit(_piece, table, rows, sum(lengths), **place))
            lengths.append(rows.stop - rows.start)
    if not pieces:
        raise no_rows(source)
    frame, cells, features = (
        RemoteRows(client, client.map(attrgetter(name), pieces, pure=False), lengths)
        for name in ("frame", "cells", "features")
    )
    first, lines = found[0], np.concatenate([own.lines for own in found])
    return replace(first, frame=frame, cells=cells, lines=lines, features=features if first.features else None)


def _read_part(plan: ReadPlan, options: TableOptions, schema: Mapping[str, Kind] | None) -> Table:
    return join_tables(list(read_planned(plan, options, schema)))


def _summary(table: Table) -> Table:
    return replace(table, frame=None, cells=table.cells.rows(slice(0, 0)), features=table.features is not None)


def _piece(table: Table, rows: slice, first_row: int) -> Table:
    index = range(first_row, first_row + rows.stop - rows.start)
    frame, cells = table.frame.iloc[rows].set_axis(index), table.cells.rows(rows, first_row)
    features = None if table.features is None else slice_rows(table.features, rows)
    return replace(table, frame=frame, cells=cells, features=features)
