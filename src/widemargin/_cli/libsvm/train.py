"""Train and save a LIBSVM model, or cross-validate it on the folds that svm-train draws under Linux."""

import itertools
import os
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.arrays import Floats, Indices
from ..._core.atomic import written_atomically
from ..._core.labels import class_pairs
from ..._core.progress import ProgressBar
from ..._formats.libsvm.model import CLASSIFIERS, FEWEST_ON_A_SIDE, REGRESSORS, LibsvmModel, density_marks, write_model
from ..._models.pairs import pair_terms
from ..output import emit
from .fit import TrainFlags, TrainingSet, class_order, fit, read_training_set
from .predict import RunningScores, describe_noise


def train_and_save(source: str, model_file: str, flags: TrainFlags, quiet: bool, as_json: bool) -> None:
    data = read_training_set(source, flags)
    model, estimator = fit(data)
    if flags.probability and model.svm_type in REGRESSORS:
        model = replace(model, prob_a=np.array([noise_scale(data)]))
    elif flags.probability and model.svm_type == "one_class":
        model = _with_density_marks(data, model)
    with written_atomically(model_file, "w") as file:
        write_model(model, file)
    if quiet and not as_json:
        return
    problems = list(_problems(data, model, estimator)) if estimator else []
    facts = {"model_file": model_file, "svm_type": model.svm_type, "kernel_type": model.kernel_type, **model.parameters}
    facts |= {"labels": model.labels.astype(int), "total_sv": model.vectors.shape[0], "problems": problems}
    lines = [_describe(problem) for problem in problems]
    if model.svm_type in CLASSIFIERS:
        lines.append(f"Total nSV = {model.vectors.shape[0]}")
    elif len(model.prob_a):
        facts["sigma"] = model.prob_a[0]
        lines.insert(0, describe_noise(f" {model.prob_a[0]:g}"))
    emit(as_json, facts, "\n".join(lines))


def _with_density_marks(data: TrainingSet, model: LibsvmModel) -> LibsvmModel:
    scores = np.concatenate([part[0] for part in model.scores(data.rows, data.name)])
    # Our rho puts the rows on the boundary inside. LIBSVM's is their mean, so half of them count as outside.
    counts = _counts(model.coef[0], 1.0)
    split = np.count_nonzero(scores < 0) + (counts["nSV"] - counts["nBSV"]) // 2
    outside, inside = np.split(np.sort(scores), [split])
    if min(len(outside), len(inside)) >= FEWEST_ON_A_SIDE:
        return replace(model, density_marks=density_marks(outside, inside))
    warnings.warn(
        f"The model is saved without probabilities, which need {FEWEST_ON_A_SIDE} training rows on each side of the "
        f"boundary: {data.name} has {len(outside):,} outside and {len(inside):,} inside. "
        f"Give more rows, or {'raise' if len(outside) < len(inside) else 'lower'} -n.",
        stacklevel=1,
    )
    return model


def _problems(data: TrainingSet, model: LibsvmModel, estimator: Any) -> Iterator[dict[str, Any]]:
    figures = _pair_figures(data, model) if model.svm_type in CLASSIFIERS else [_single_figures(data, model)]
    parts = zip(figures, estimator.certificate_.pairs, np.atleast_1d(estimator.n_iter_), model.rho, strict=True)
    for own, certificate, steps, rho in parts:
        certified = {"status": certificate.status, "gap": certificate.gap, "kkt_violation": certificate.kkt_violation}
        # For nu-SVC, LIBSVM scales the objective as it scales the model, by the equivalent C.
        objective = -certificate.dual * own.get("C", 1.0) ** 2
        yield {**own, "iterations": steps, "obj": objective, "rho": rho + 0.0, **certified}


def _pair_figures(data: TrainingSet, model: LibsvmModel) -> Iterator[dict[str, Any]]:
    flags, sizes = data.flags, np.bincount(class_order(data.rows.labels)[1])
    bounds = np.concatenate([[0], np.cumsum(model.counts)])
    for i, j in class_pairs(len(model.labels)):
        coef, pair = pair_terms(model.coef, bounds, i, j)[1], model.labels[[i, j]]
        mean = np.abs(coef).sum() / (sizes[i] + sizes[j])
        if model.svm_type == "nu_svc":
            first = second = mean / flags.nu
            equivalent = {"C": first}
        else:
            first, second = (flags.C * flags.weights.get(label, 1.0) for label in pair)
            equivalent = {"nu": mean / first} if first == second else {}
        yield {"labels": pair.astype(int), **equivalent, **_counts(coef, np.where(coef > 0, first, second))}


def _single_figures(data: TrainingSet, model: LibsvmModel) -> dict[str, Any]:
    flags, coef = data.flags, model.coef[0]
    if model.svm_type == "one_class":
        return _counts(coef, 1.0)
    if model.svm_type == "epsilon_svr":
        return {"nu": np.abs(coef).sum() / (flags.C * len(data.rows.lines)), **_counts(coef, flags.C)}
    # The best tube leaves a share nu of the rows outside.
    errors = np.abs(data.rows.labels - model.predict(data.rows, data.name)[:, 0])
    width = np.quantile(errors, 1 - flags.nu, method="averaged_inverted_cdf") if flags.nu < 1 else 0.0
    return {"epsilon": width, **_counts(coef, flags.C)}


def _counts(coef: Floats, limits: Floats | float) -> dict[str, Any]:
    is_bound = (coef != 0) & (np.abs(coef) >= (1 - 1e-10) * limits)
    return {"nSV": np.count_nonzero(coef), "nBSV": np.count_nonzero(is_bound)}


def _describe(problem: dict[str, Any]) -> str:
    lines = ["*", "optimization finished, #iter = {iterations}"]
    lines += [f"{key} = {problem[key]:f}" for key in ("nu", "C", "epsilon") if key in problem]
    return "\n".join([*lines, "obj = {obj:f}, rho = {rho:f}", "nSV = {nSV}, nBSV = {nBSV}"]).format_map(problem)


def cross_validate(source: str, flags: TrainFlags, folds: int, quiet: bool, as_json: bool) -> None:
    data = read_training_set(source, flags)
    count = len(data.rows.lines)
    if folds > count:
        warnings.warn(f"-v {folds} is more than the {count} rows, so each row is a fold.", stacklevel=1)
    scores = RunningScores(data.svm_type in REGRESSORS)
    scores.add(held_out_predictions(data, folds, os.isatty(2) and not quiet), data.rows.labels)
    facts = scores.facts()
    text = "Cross Validation Accuracy = {accuracy:.6g}%"
    if scores.is_regression:
        text = "Cross Validation Mean squared error = {mean_squared_error:g}\n"
        text += "Cross Validation Squared correlation coefficient = {squared_correlation:g}"
    emit(as_json, {"folds": min(folds, count), **facts}, text.format_map(scores.printed()))


def noise_scale(data: TrainingSet) -> float:
    """The scale of a Laplace distribution for a regressor's held-out errors, less those past five deviations."""
    errors = np.abs(data.rows.labels - held_out_predictions(data, 5, data.flags.verbose))
    return float(errors[errors <= 5 * np.sqrt(2) * errors.mean()].mean())


def held_out_predictions(data: TrainingSet, folds: int, show_progress: bool) -> Floats:
    count = len(data.rows.lines)
    if count < 2:
        raise ValueError(f"{data.name} has one row, and cross-validation (-v, or -b 1) needs at least two.")
    data = replace(data, flags=replace(data.flags, verbose=False))
    parts = _draw_folds(data, min(folds, count))
    predictions, bar = np.empty(count), ProgressBar("Cross-validation") if show_progress else None
    for place, held in enumerate(parts):
        if bar:
            bar.update(place / len(parts), f"fold {place + 1} of {len(parts)}")
        if len(held) == count:
            raise ValueError(f"No class in {data.name} has two rows to cross-validate. For regression, use -s 3.")
        if len(held):
            model, _ = fit(data.subset(np.concatenate(parts[:place] + parts[place + 1 :])))
            predictions[held] = model.predict(data.subset(held).rows, data.name, data.flags.probability)[:, 0]
    if bar:
        bar.close("done")
    return predictions


def _draw_folds(data: TrainingSet, folds: int) -> list[Indices]:
    """Shuffle each class, or all the rows, and give each fold an even slice of it."""
    count, draws = len(data.rows.lines), _c_library_draws()
    groups = [list(range(count))]
    if data.svm_type in CLASSIFIERS and folds < count:
        classes, places = class_order(data.rows.labels)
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
    for drawn in itertools.count():
        words.append((words[0] + words[-3]) % 2**32)
        if drawn >= 310:
            yield words[-1] >> 1
