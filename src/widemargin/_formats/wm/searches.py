"""The schema of a search: its grid, its table of results, and the model that it refitted."""

from typing import Any

import numpy as np

from .fields import Part, Sizes, agree, count, instance, optional, require

_NUMBER = instance(float, int)


def _grid(value: Any, sizes: Sizes) -> Any:
    """Not `floats`, since C may be infinite."""
    require(type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "f", "is not a list of numbers")
    return value


def _results(value: Any, sizes: Sizes) -> dict[str, Any]:
    require(isinstance(value, dict) and {"params", "mean_test_score"} <= value.keys(), "is not a table of scores")
    for column in value.values():
        agree(np.shape(column), ("candidates",), sizes)
    return value


def _check_grid(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    candidates = len(model.Cs_) * max(1, len(model.gammas_))
    require(model.best_index_ < sizes["candidates"] == candidates, "cv_results_ and best_index_ do not fit the grid")


def search_of(refitted: type) -> Part:
    attributes = {
        "best_estimator_": instance(refitted),
        "C_": _NUMBER,
        "gamma_": optional(_NUMBER),
        "Cs_": _grid,
        "gammas_": _grid,
        "cv_results_": _results,
        "best_index_": count(),
        "best_params_": instance(dict),
        "best_score_": _NUMBER,
        "n_splits_": count(least=1),
    }
    return Part(attributes, restore=_check_grid)
