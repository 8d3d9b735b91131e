"""Read a data frame for a model as its training file was read: the names that pandas gave, and then the cells."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._core.arrays import Array, is_remote
from .._tables.frames import typed_frame
from .._tables.names import distinct_names, listed, match_names, placeholder
from .._tables.options import TableOptions
from .encoders import Categories, Dates
from .spelling import keys_of
from .structure import with_mean_one

if TYPE_CHECKING:
    from .model import PreparedModel

_CELL_OPTIONS = ("missing", "not_missing", "date_order", "habits")


def read_frame(model: PreparedModel, frame: Any) -> Any:
    """The frame with the model's names, typed by its schema. Sparse and remote rows are typed already."""
    if sp.issparse(frame) or is_remote(frame):
        return frame
    if not isinstance(frame, pd.DataFrame):
        wanted = f"a data frame with the columns {listed(model.schema)}" if model.schema else "a sparse matrix"
        raise TypeError(f"This model takes {wanted}; got {type(frame).__name__}.")
    given, frame = list(frame.columns), _renamed(model, frame)
    if absent := [name for name in model.schema if name not in frame]:
        raise ValueError(f"The model needs columns that the table lacks: {listed(absent)}. It has {listed(given)}.")
    encoders = getattr(model.preparation, "encoders", [])
    levels = {encoder.column: encoder.levels for encoder in encoders if isinstance(encoder, Categories)}
    return _typed(model, frame, model.schema, levels)


def read_target(model: PreparedModel, frame: Any, y: Any) -> Array:
    """`y`, or else the frame's own target column, as `Target.read` gives it."""
    name = model.target.name or "y"
    if y is None:
        if not isinstance(frame, pd.DataFrame) or name not in (frame := _renamed(model, frame)):
            raise ValueError(f"Pass y, or a frame that has the target's column, {name!r}.")
        y = frame[name]
    cells = np.asarray(y, object)
    if cells.shape not in ((frame.shape[0],), (frame.shape[0], 1)):
        raise ValueError(f"y must have one value for each of the {frame.shape[0]:,} rows; its shape is {cells.shape}.")
    kinds = {name: "number" if model.task == "regression" else "text"}
    labels = {name: keys_of(pd.Series(model.target.labels, dtype=object)).tolist()}
    return model.target.read(_typed(model, pd.DataFrame({name: cells.ravel()}, dtype=object), kinds, labels)[name])


def read_fitting_weights(model: PreparedModel, frame: Any, sample_weight: Any) -> Any:
    """For a model of `--weight`: `sample_weight`, or else the frame's own column, scaled as training scaled it."""
    if (name := model._goal.weight) is None:
        return sample_weight
    if sample_weight is None:
        if name not in (frame := _renamed(model, frame)):
            raise ValueError(f"The model was fitted with weights. Pass sample_weight, or the column {name!r}.")
        sample_weight = _typed(model, frame, {name: "number"}, {})[name]
    return with_mean_one(np.asarray(sample_weight, float))


def _typed(model: PreparedModel, frame: Any, kinds: Any, known: Mapping[str, Collection[str]]) -> Any:
    """`known` has the keys of some columns' categories. Those are never gaps: an ARFF file may declare NA as one."""
    encoders = getattr(model.preparation, "encoders", [])
    options = TableOptions(
        trained_years={encoder.column: encoder.years for encoder in encoders if isinstance(encoder, Dates)},
        **{name: model.reading[name] for name in _CELL_OPTIONS if name in model.reading},
    )
    typed = typed_frame(frame, kinds, options)
    for name, keys in known.items():
        gaps = typed[name].array.isna()
        if gaps.any() and len(emptied := np.flatnonzero(gaps & ~frame[name].array.isna())):
            kept = emptied[np.isin(keys_of(frame[name].iloc[emptied]), [key for key in keys if key])]
            if len(kept):
                typed.iloc[kept, typed.columns.get_loc(name)] = frame[name].iloc[kept].to_numpy(object)
    return typed


def _renamed(model: PreparedModel, frame: Any) -> Any:
    trained = dict.fromkeys([*model.roles, *model.labelled_schema])
    if frame.columns.is_unique and all(name in trained for name in frame.columns):
        return frame
    if model.reading.get("no_header") and frame.columns.dtype.kind in "iu":
        lacks_only_target = list(frame.columns) == list(range(len(model.roles)))
        return frame.set_axis(list(model.roles if lacks_only_target else map(placeholder, frame.columns)), axis=1)
    names = distinct_names([_as_in_file(str(name), trained) for name in frame.columns])
    matched = match_names(names, trained)
    return frame.set_axis([matched.get(name, name) for name in names], axis=1)


def _as_in_file(name: str, trained: Collection[str]) -> str:
    """pandas calls a blank third name "Unnamed: 2", and a second "age" "age.1"."""
    if name in trained:
        return name
    if blank := re.fullmatch(r"Unnamed: (\d+)", name):
        return placeholder(int(blank[1]))
    repeated = re.fullmatch(r"(.+)\.(\d+)", name)
    return own if repeated and (own := f"{repeated[1]} ({int(repeated[2]) + 1})") in trained else name
