"""From the user's array, sparse matrix or data frame to features, by the command's own preparation."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_array, validate_data

from .._core.arrays import Indices, Samples
from .._prepare.guessing import IGNORED, guess_roles
from .._prepare.preparation import ColumnPreparation, MatrixPreparation, Preparation
from .._tables.cells import MISSING_NUMBER

# By what pandas infers that a column holds. Anything else is text.
_KINDS = dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "boolean"), "number") | dict.fromkeys(
    ("datetime64", "datetime", "date"), "date"
)
_ISO_DATE = r"\d{4}-\d\d-\d\d"


def checked_table(estimator: Any, X: Any, reset: bool) -> Any:
    """A CSR matrix, or a frame with `column_names`. `reset` records the columns; otherwise they must match."""
    if sp.issparse(X):
        return validate_data(estimator, X.tocsr(), accept_sparse="csr", dtype=np.float64, reset=reset)
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise ValueError(f"X must have a row and a column, and has the shape {X.shape}.")
        if any(isinstance(name, str) for name in X.columns):  # scikit-learn refuses names of mixed types
            X = X.set_axis([str(name) for name in X.columns], axis=1)
        if reset and not X.columns.is_unique:
            raise ValueError(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}. Rename one.")
        frame = X.reset_index(drop=True)
    else:
        # NumPy would turn the numbers in a list of mixed rows into text.
        cells = np.array(X, object) if isinstance(X, list | tuple) else X
        frame = pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite=False, estimator=estimator), copy=False)
    validate_data(estimator, X, skip_check_array=True, reset=reset)
    frame.columns = column_names(estimator)
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: the column {name!r} holds complex numbers.")
        if dtype.kind == "m":
            frame[name] = frame[name].dt.total_seconds()
        elif isinstance(dtype, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
    return frame


def column_names(estimator: Any) -> list[str]:
    names = getattr(estimator, "feature_names_in_", None)
    return [f"x{place}" for place in range(estimator.n_features_in_)] if names is None else names.tolist()


def fit_preparation(table: Any, has_names: bool) -> Preparation:
    """Numbers are always learnt from, unless they are named whole numbers, which may identify rows."""
    if sp.issparse(table):
        return MatrixPreparation.fit(table)
    dtypes = dict(table.dtypes.items())
    kinds = {name: "number" if dtype.kind in "biuf" else _kind_of(table[name]) for name, dtype in dtypes.items()}
    given = {name: "category" for name, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
    given |= {
        name: "number" for name in kinds if dtypes[name].kind == "f" or (kinds[name] == "number" and not has_names)
    }
    table = _converted(table, kinds)
    guesses = guess_roles(table, kinds, given, remedy="Convert a column to float or to a category to keep it.")
    for name, guess in guesses.items():
        if guess.choice == IGNORED and guess.is_row_number and kinds[name] == "number":
            warnings.warn(
                f"The column {name!r} is left out, as {guess.reason}. If it is a measurement, convert it to float.",
                stacklevel=4,
            )
    return ColumnPreparation.fit(table, {name: guess.choice for name, guess in guesses.items()})


def _kind_of(column: Any) -> str:
    """Text may spell dates or measurements. Whole numerals stay text unless a gap's mark explains why they are."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if kind := _KINDS.get(pd.api.types.infer_dtype(column)):
        return kind
    try:
        cells = pd.Series(column.dropna().unique(), dtype=object)
    except TypeError as error:
        raise TypeError(
            f"The column {column.name!r} holds an {error}. Cells of the X argument must be strings, dates or numbers."
        ) from None
    texts = _without_marks(cells).dropna().astype(str)
    if texts.empty:
        return "text"
    if texts.str.match(_ISO_DATE).all():
        return "date" if pd.to_datetime(texts, utc=True, format="ISO8601", errors="coerce").notna().all() else "text"
    numbers = pd.to_numeric(texts, errors="coerce")
    return "number" if numbers.notna().all() and (len(texts) < len(cells) or (numbers % 1 > 0).any()) else "text"


def _without_marks(column: Any) -> Any:
    return column.astype(object).mask(column.astype(str).str.strip().str.lower().isin(MISSING_NUMBER) | column.isna())


def _converted(table: Any, kinds: dict[str, str]) -> Any:
    """The table with its columns of numbers and of dates in those types."""
    table, dtypes = table.copy(deep=False), dict(table.dtypes.items())
    for name, kind in kinds.items():
        try:
            if kind == "number" and dtypes[name].kind not in "biuf":
                table[name] = pd.to_numeric(_without_marks(table[name]))
            elif kind == "date":
                cells = table[name] if dtypes[name].kind == "M" else _without_marks(table[name])
                table[name] = pd.to_datetime(cells, utc=True, format="ISO8601")
        except (ValueError, TypeError) as error:
            raise ValueError(f"The column {name!r} held {kind}s in training, and must here too: {error}") from None
    return table


def prepared(preparation: Preparation, table: Any, names: list[str] | None) -> Samples:
    """The features of a `checked_table`. The `names` are needed if it is sparse and the training table was not."""
    if isinstance(preparation, MatrixPreparation):
        return preparation.transform(table if sp.issparse(table) else sp.csr_matrix(check_array(table)))
    if sp.issparse(table):
        table = pd.DataFrame(table.toarray(), columns=names)
    return preparation.transform(_converted(table, preparation.schema))


def feature_owners(preparation: Preparation, estimator: Any) -> Indices:
    """For each feature, the place of the column that it comes from."""
    if isinstance(preparation, MatrixPreparation):
        return preparation.kept
    return pd.Index(column_names(estimator)).get_indexer(preparation.feature_columns)
