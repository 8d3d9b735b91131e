"""How many test rows the 90% intervals cover, on the regression tables of the accuracy suite."""

from argparse import Namespace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import widemargin

from .accuracy import split
from .measure import heading, row

COVERAGE, SEEDS = 0.9, 10
# The most rows to train on; None is all of the split's.
SIZES = (100, 300, None)
# On more rows than this, SVRCV searches a small grid, since the suite fits it sixty times.
MOST_ROWS_FOR_DEFAULT_GRID, SMALL_GRID = 300, {"Cs": [0.5, 2], "gammas": 3}


def auto(X: pd.DataFrame, y: np.ndarray, Z: pd.DataFrame) -> np.ndarray:
    return widemargin.AutoSVR(random_state=0).fit(X, y).predict_interval(Z, COVERAGE)


def search(X: pd.DataFrame, y: np.ndarray, Z: pd.DataFrame) -> np.ndarray:
    categories = (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category"))
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    features = make_column_transformer(categories, remainder=numbers, sparse_threshold=0).fit(X)
    model = widemargin.SVRCV(**(SMALL_GRID if len(y) > MOST_ROWS_FOR_DEFAULT_GRID else {}))
    return model.fit(features.transform(X), y).predict_interval(features.transform(Z), COVERAGE)


def covered(entrant: Any, splits: list[Any], rows: int | None) -> float:
    shares = []
    for X, y, Z, truth in splits:
        low, high = entrant(X[:rows], y[:rows], Z).T
        shares.append(np.mean((low <= truth) & (truth <= high)))
    return fmean(shares)


def regression_tables(folder: Path, only: str | None) -> list[Path]:
    paths = sorted(path for path in (folder / "accuracy").iterdir() if (only or "") in path.name)
    return [path for path in paths if split(path, 0)[1].dtype.kind == "f"]


def run(options: Namespace) -> dict[str, Any]:
    results: dict[str, Any] = {}
    entrants = {"AutoSVR": auto, "SVRCV": search}
    cases = {f"`{name}`, {rows or 'all'} rows": (each, rows) for name, each in entrants.items() for rows in SIZES}
    heading(f"Test rows in their {COVERAGE:.0%} interval", "Table", *cases)
    for path in regression_tables(options.data, options.only):
        name, splits = path.name.split(".")[0], [split(path, seed) for seed in range(SEEDS)]
        results[name] = {case: covered(entrant, splits, rows) for case, (entrant, rows) in cases.items()}
        row(name, *(f"{share:.1%}" for share in results[name].values()))
    return results
