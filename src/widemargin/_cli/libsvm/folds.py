"""svm-train's cross-validation, on the folds that it draws under Linux."""

import os
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._core.arrays import Floats, Indices
from ..._core.progress import ProgressBar
from ..._formats.libsvm.model import CLASSIFIERS, REGRESSORS
from ..output import emit
from .fit import Task, class_order, fit, read_task
from .flags import TrainFlags
from .predict import Tally


def cross_validate(source: str, flags: TrainFlags, folds: int, quiet: bool, as_json: bool) -> None:
    task = read_task(source, flags)
    count = len(task.rows.lines)
    if folds > count:
        warnings.warn(f"-v {folds} is more than the {count} rows, so each row is a fold.", stacklevel=1)
    tally = Tally(task.svm_type in REGRESSORS)
    tally.add(held_out_predictions(task, folds, os.isatty(2) and not quiet), task.rows.labels)
    facts = tally.facts()
    text = "Cross Validation Accuracy = {accuracy:.6g}%"
    if tally.is_regression:
        text = "Cross Validation Mean squared error = {mean_squared_error:g}\n"
        text += "Cross Validation Squared correlation coefficient = {squared_correlation:g}"
    emit(as_json, {"folds": min(folds, count), **facts}, text.format_map(tally.printed()))


def noise_scale(task: Task) -> float:
    """The scale of a Laplace distribution for a regressor's held-out errors, less those past five deviations."""
    errors = np.abs(task.rows.labels - held_out_predictions(task, 5, task.flags.verbose))
    return float(errors[errors <= 5 * np.sqrt(2) * errors.mean()].mean())


def held_out_predictions(task: Task, folds: int, show_progress: bool) -> Floats:
    count = len(task.rows.lines)
    if count < 2:
        raise ValueError(f"{task.name} has one row, and cross-validation (-v, or -b 1) needs at least two.")
    task = replace(task, flags=replace(task.flags, verbose=False))
    parts = _draw_folds(task, min(folds, count))
    predictions, bar = np.empty(count), ProgressBar("Cross-validation") if show_progress else None
    for place, held in enumerate(parts):
        if bar:
            bar.update(place / len(parts), f"fold {place + 1} of {len(parts)}")
        if len(held) == count:
            raise ValueError(f"No class in {task.name} has two rows to cross-validate. For regression, use -s 3.")
        if len(held):
            model, _ = fit(task.on(np.concatenate(parts[:place] + parts[place + 1 :])))
            predictions[held] = model.predict(task.on(held).rows, task.name, task.flags.probability)[:, 0]
    if bar:
        bar.close("done")
    return predictions


def _draw_folds(task: Task, folds: int) -> list[Indices]:
    """Shuffle each class, or all the rows, and give each fold an even slice of it."""
    count, draws = len(task.rows.lines), _c_library_draws()
    groups = [list(range(count))]
    if task.svm_type in CLASSIFIERS and folds < count:
        classes, places = class_order(task.rows.labels)
        groups = [np.flatnonzero(places == place).tolist() for place in range(len(classes))]
    for group in groups:
        for here in range(len(group)):
            there = here + next(draws) % (len(group) - here)
            group[here], group[there] = group[there], group[here]
    slices = (
        [group[k * len(group) // folds : (k + 1) * len(group) // folds] for group in groups] for k in range(folds)
    )
    return [np.array([row for rows in fold for row in rows], np.intp) for fold in slices]


def _c_library_draws() -> Iterator[int]:
    """glibc's unseeded rand(): each word is the sum of those 31 and 3 before it, and the first 310 are dropped."""
    words = deque((pow(16807, power % 31, 2**31 - 1) for power in range(3, 34)), maxlen=31)
    warm_up = 310
    while True:
        words.append((words[0] + words[-3]) % 2**32)
        if warm_up:
            warm_up -= 1
        else:
            yield words[-1] >> 1
