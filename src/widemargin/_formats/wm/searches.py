"""The schema's parts for a search: its grid, its results, the model that it refitted, and its out-of-fold answers."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..._models.intervals import Residuals
from .fields import NUMBER, SchemaPart, Sizes, check_shape, count, floats, group, instance, optional, require


def _grid(value: Any, sizes: Sizes) -> Any:
    """Not `floats`, since C may be infinite."""
    require(type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "f", "is not a list of numbers")
    return value


def _results(value: Any, sizes: Sizes) -> dict[str, Any]:
    require(isinstance(value, dict) and {"params", "mean_test_score"} <= value.keys(), "is not a table of scores")
    for column in value.values():
        check_shape(np.shape(column), ("candidates",), sizes)
    return value


def _check_grid(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    candidates = len(model.Cs_) * max(1, len(model.gammas_))
    require(model.best_index_ < sizes["candidates"] == candidates, "cv_results_ and best_index_ do not fit the grid")


def search_of(refitted: type) -> SchemaPart:
    attributes = {
        "best_estimator_": instance(refitted),
        "C_": NUMBER,
        "gamma_": optional(NUMBER),
        "Cs_": _grid,
        "gammas_": _grid,
        "cv_results_": _results,
        "best_index_": count(),
        "best_params_": instance(dict),
        "best_score_": NUMBER,
        "n_splits_": count(least=1),
    }
    return SchemaPart(attributes, restore=_check_grid)


def _out_of_fold(value: Any, sizes: Sizes) -> Any:
    """Not `floats`, since a row that was never held out has NaN or is masked."""
    require(isinstance(value, np.ndarray) and value.ndim in (1, 2), "is not an array with an entry for each row")
    check_shape(value.shape[:1], ("rows",), sizes)
    return value


OUT_OF_FOLD = SchemaPart({"cv_scores_": optional(_out_of_fold), "cv_predictions_": optional(_out_of_fold)})


def read_residuals(value: Any, sizes: Sizes) -> dict[str, Any]:
    found = group(sizes=floats("residuals"), weights=floats("residuals"))(value, sizes)
    require((np.diff(found["sizes"], prepend=0) >= 0).all(), "sizes are negative or out of order")
    require((found["weights"] > 0).all(), "weights are not all positive")
    return found


def _restore_residuals(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    model._residuals = extras["residuals"] and Residuals(**extras["residuals"])


RESIDUALS = SchemaPart(
    {},
    {"residuals": optional(read_residuals)},
    lambda model: {"residuals": model._residuals and asdict(model._residuals)},
    _restore_residuals,
)
