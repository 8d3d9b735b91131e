"""LIBSVM's model file: lines of `key values`, then `SV`, then a line for each support vector.

No count in the header sizes an array. Each is compared with what the file really holds, since the compiled loops
that will use the model check no bounds.
"""

from collections.abc import Callable, Collection, Iterator
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array
from ..._tables.libsvm_text import (
    Line,
    Rows,
    Source,
    join,
    name_of,
    numbered_lines,
    parse_lines,
    quoted,
    read_number,
    read_whole,
    select,
    spell,
    spell_rows,
)
from .density import MARKS
from .model import CLASSIFIERS, KERNELS, MOST_CLASSES, REGRESSORS, SVM_TYPES, LibsvmModel, serial_numbers

_KEYS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"}
_KEYS |= {"probA", "probB", "prob_density_marks"}


def write_model(model: LibsvmModel, file: IO[str]) -> None:
    has_classes = model.svm_type in CLASSIFIERS
    header: dict[str, Any] = {name: [value] for name, value in model.parameters.items()}
    header |= {"nr_class": [len(model.labels) or 2], "total_sv": [model.vectors.shape[0]], "rho": model.rho}
    optional = {"label": model.labels, "probA": model.prob_a, "probB": model.prob_b}
    optional |= {"prob_density_marks": model.density_marks}
    header |= {key: values for key, values in optional.items() if len(values)}
    header |= {"nr_sv": model.counts} if has_classes else {}
    file.write(f"svm_type {model.svm_type}\nkernel_type {model.kernel_type}\n")
    file.writelines(" ".join([key, *map(spell, values)]) + "\n" for key, values in header.items())
    file.write("SV\n")
    file.writelines(spell_rows(model.coef.T, model.vectors))


class _Header:
    def __init__(self, lines: Iterator[Line], name: str) -> None:
        self._name = name
        self._entries: dict[str, tuple[int, list[str]]] = {}
        for number, text in lines:
            key, *words = text.split()
            if key == "SV" and not words:
                return
            if key in self._entries:
                raise ValueError(f"{name}, line {number}: {key} is given twice.")
            if key not in _KEYS:
                raise ValueError(
                    f"{name}, line {number}: {quoted(text)} does not belong in a LIBSVM model's header. "
                    "Is this a model from svm-train or `widemargin libsvm train`, and are the files in the right order?"
                )
            self._entries[key] = number, words
        raise ValueError(f"{name} is not a whole LIBSVM model: it ends before the line 'SV'.")

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def fault(self, key: str, cause: object) -> ValueError:
        return ValueError(f"{self._name}, line {self._entries[key][0]}: {cause}")

    def values(self, key: str, count: int, read: Callable[[str, str], Any] = read_number) -> Array:
        if key not in self:
            raise ValueError(f"{self._name} is not a whole LIBSVM model: it has no {key} line.")
        words = self._entries[key][1]
        if len(words) != count:
            raise self.fault(key, f"{key} has {len(words):,} values, where this model needs {count:,}.")
        try:
            return np.array([read(word, key) for word in words])
        except ValueError as error:
            raise self.fault(key, error) from None

    def choice(self, key: str, choices: Collection[str]) -> str:
        word = str(self.values(key, 1, lambda word, _: word)[0])
        if word not in choices:
            raise self.fault(key, f"{key} must be one of {', '.join(choices)}, but is {quoted(word)}.")
        return word

    def whole(self, key: str) -> int:
        return int(self.values(key, 1, read_whole)[0])


def read_model(source: Source) -> LibsvmModel:
    name = name_of(source)
    lines = numbered_lines(source, name, doubt_open_end=True)
    header = _Header(lines, name)
    svm_type, kernel_type = header.choice("svm_type", SVM_TYPES), header.choice("kernel_type", KERNELS)
    keys = KERNELS[kernel_type][1]
    parameters = {key: header.whole(key) if key == "degree" else float(header.values(key, 1)[0]) for key in keys}
    if parameters.get("gamma", 0.0) < 0:
        raise header.fault("gamma", f"gamma must be 0 or more, but is {spell(parameters['gamma'])}.")
    classes, total = header.whole("nr_class"), header.whole("total_sv")
    if not (1 <= classes <= MOST_CLASSES if svm_type in CLASSIFIERS else classes == 2):
        allowed = f"from 1 to {MOST_CLASSES:,}" if svm_type in CLASSIFIERS else "2"
        raise header.fault("nr_class", f"nr_class must be {allowed} for {svm_type}, but is {classes:,}.")
    rho = header.values("rho", classes * (classes - 1) // 2)
    extras = _class_entries(header, classes, total) if svm_type in CLASSIFIERS else {"counts": np.array([total])}
    if svm_type in REGRESSORS and "probA" in header:
        extras["prob_a"] = header.values("probA", 1)
    if svm_type == "one_class" and "prob_density_marks" in header:
        extras["density_marks"] = marks = header.values("prob_density_marks", MARKS)
        if (marks[1:] < marks[:-1]).any():
            raise header.fault("prob_density_marks", "prob_density_marks must be in rising order.")
    none = Rows(np.empty((0, classes - 1)), sp.csr_array((0, 1)), np.empty(0, np.intp))
    rows = join([none, *parse_lines(lines, name, classes - 1)])
    if len(rows.lines) != total:
        cause = f"total_sv is {total:,}, but the file holds {len(rows.lines):,} support vectors. Is it whole?"
        raise header.fault("total_sv", cause)
    vectors = rows.features
    if kernel_type == "precomputed":
        serial_numbers(rows, name)
        vectors = select(vectors, np.array([0]))
    return LibsvmModel(svm_type, kernel_type, parameters, vectors, rows.labels.T, rho, **extras)


def _class_entries(header: _Header, classes: int, total: int) -> dict[str, Array]:
    labels, counts = header.values("label", classes), header.values("nr_sv", classes, read_whole)
    if len(np.unique(labels)) < classes or (labels != labels.round()).any():
        raise header.fault("label", "the labels must be whole numbers, all different.")
    if counts.sum() != total:
        raise header.fault("nr_sv", f"nr_sv adds up to {counts.sum():,}, but total_sv is {total:,}.")
    entries, pairs = {"labels": labels, "counts": counts}, classes * (classes - 1) // 2
    if "probA" in header or "probB" in header:
        entries |= {"prob_a": header.values("probA", pairs), "prob_b": header.values("probB", pairs)}
    return entries
