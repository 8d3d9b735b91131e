"""Predict a stream of rows with a LIBSVM model, and score them as svm-predict does."""

import math
from typing import Any

import numpy as np

from ..._core.arrays import Floats
from ..._core.atomic import written_atomically
from ..._formats.libsvm.model import CLASSIFIERS, REGRESSORS, read_model
from ..._tables.libsvm_text import name_of, stream_libsvm, to_text
from ..output import emit


class RunningScores:
    """Scores from running sums, which are taken about the first row so that large labels do not cancel."""

    def __init__(self, is_regression: bool) -> None:
        self.is_regression = is_regression
        self._count, self._correct, self._squared_error = 0, 0, 0.0
        self._origin, self._sums, self._products = np.zeros((2, 1)), np.zeros(2), np.zeros((2, 2))

    @np.errstate(all="ignore")
    def add(self, predictions: Floats, labels: Floats) -> None:
        both = np.array([predictions, labels])
        if not self._count:
            self._origin = both[:, :1].copy()
        both -= self._origin
        self._count += len(labels)
        self._correct += int(np.count_nonzero(predictions == labels))
        self._squared_error += float(np.square(predictions - labels).sum())
        self._sums += both.sum(axis=1)
        self._products += np.einsum("ai,bi->ab", both, both)

    @np.errstate(all="ignore")
    def facts(self) -> dict[str, Any]:
        if not self.is_regression:
            return {"rows": self._count, "correct": self._correct, "accuracy": self._correct / self._count}
        spread = self._products - np.outer(self._sums, self._sums) / self._count
        correlation = spread[0, 1] ** 2 / (spread[0, 0] * spread[1, 1]) if spread.diagonal().all() else math.nan
        error = self._squared_error / self._count
        return {"rows": self._count, "mean_squared_error": error, "squared_correlation": correlation}

    def printed(self) -> dict[str, Any]:
        return self.facts() | {"accuracy": 100 * self._correct / self._count}


def describe_noise(sigma: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma}"
    )


def predict_file(source: str, model_file: str, output: str, probability: bool, quiet: bool, as_json: bool) -> None:
    model = read_model(model_file)
    if probability and not model.has_probabilities:
        raise ValueError(f"{model_file} does not support probability estimates. Leave out -b 1, or train with -b 1.")
    scores = RunningScores(model.svm_type in REGRESSORS)
    with written_atomically(output, "w") as file:
        if probability and model.svm_type in CLASSIFIERS:
            print("labels", *map(to_text, model.labels), file=file)
        elif probability and model.svm_type == "one_class":
            print("label normal outlier", file=file)
        for rows in stream_libsvm(source):
            answers = model.predict(rows, name_of(source), probability)
            file.writelines(" ".join(map(to_text, answer)) + "\n" for answer in answers.tolist())
            scores.add(answers[:, 0], rows.labels)
    facts, lines = {"output_file": output, **scores.facts()}, []
    if probability and scores.is_regression:
        facts["sigma"] = model.prob_a[0]
        lines.append(describe_noise(f"{model.prob_a[0]:g}"))
    elif (len(model.prob_a) or len(model.density_marks)) and not probability:
        lines.append("Model supports probability estimates, but disabled in prediction.")
    if scores.is_regression:
        lines.append("Mean squared error = {mean_squared_error:g} (regression)")
        lines.append("Squared correlation coefficient = {squared_correlation:g} (regression)")
    else:
        lines.append("Accuracy = {accuracy:g}% ({correct}/{rows}) (classification)")
    if as_json or not quiet:
        emit(as_json, facts, "\n".join(lines).format_map(scores.printed()))
