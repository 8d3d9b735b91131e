"""What a stored model or result does, as JSON. `pin_release.py` records it, and `test_first_release.py` compares."""

import contextlib
import copy
import inspect
import io
import json
import re
import runpy
import sys
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp
import stored_models
from stored_models import NAMES, ROWS, THREE, TWO, VALUES

import widemargin as wm

INPUTS = stored_models.INPUTS | {
    "words": [f"{name}{row % 2}" for row, name in enumerate(NAMES)],
    "separable": stored_models.X + 3 * TWO[:, None],
    "trees.csv": stored_models.TABLE.assign(kind=NAMES, height=100 + 5 * VALUES),
    "trees.svm": stored_models.SPARSE,
}
TARGETS = {"none": None, "two": TWO, "three": THREE, "names": NAMES, "objects": NAMES.astype(object), "values": VALUES}

# These members of the command's models serve the reader and the file format, and no page offers them to users.
_INTERNAL = {"preparation", "to_state", "from_state", "of_classes", "scaled_to", "read"}
_LONGEST_LIST = 6


def public_names(value):
    return [name for name in dir(value) if not name.startswith("_") and name not in _INTERNAL]


def attributes(value):
    found = {name: getattr(value, name) for name in public_names(value) if hasattr(value, name)}
    return {name: each for name, each in found.items() if not inspect.isroutine(each)}


def described(value):
    """A value as JSON. An object is its public attributes, so the name of its class does not matter."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return float(f"{value:.12g}")
    if isinstance(value, np.generic):
        return described(value.item()) if value.dtype.kind in "biuf" else str(value)
    if sp.issparse(value):
        return {"sparse": _described_array(value.toarray())}
    if isinstance(value, np.ndarray):
        return _described_array(np.asarray(value))
    if isinstance(value, pd.DataFrame):  # The dtypes of its columns differ between versions of pandas.
        return {name: _described_column(column) for name, column in value.items()}
    if isinstance(value, dict):
        return {str(name): described(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [described(each) for each in value]
    if not type(value).__module__.startswith("widemargin"):
        return getattr(value, "__name__", type(value).__name__)
    found = attributes(value)
    if len(found.get("pairs", ())) == 1:  # A binary problem is its own only pair.
        del found["pairs"]
    elif "pairs" in found:
        found["pairs"] = {"count": len(found["pairs"]), "last": found["pairs"][-1]}
    return described(found)


def _described_array(array):
    """Its kind and shape, then its values. Many numbers shrink to two sums, which a change of value or order moves."""
    header, flat = f"{array.dtype.kind}{list(array.shape)}", array.ravel()
    if array.dtype.kind not in "biuf":
        return [header, " ".join(map(str, flat))]
    if flat.size > _LONGEST_LIST:
        angles, finite = np.arange(flat.size), np.nan_to_num(flat.astype(float), nan=-7, posinf=11, neginf=-13)
        flat = np.array([finite @ (2 + np.cos(angles)), finite @ np.sin(angles)])
    return [header, *described(flat.tolist())]


def _described_column(column):
    if pd.api.types.is_numeric_dtype(column):
        return _described_array(column.to_numpy(float, na_value=np.nan))
    return " ".join("" if pd.isna(cell) else str(cell) for cell in column)


def _explained(model, rows, y):
    explanation = wm.explain(model, rows[:1], top=None)[0]
    order = np.argsort(explanation.rows)
    return {"score": explanation.score, "rows": explanation.rows[order], "votes": explanation.contributions[order]}


def _certified(model, rows, y):
    certificate = wm.certify(model, rows, y)
    return {"status": certificate.status, "primal": certificate.primal, "dual": certificate.dual}


def _continued(model, rows, y):
    return copy.deepcopy(model).partial_fit(rows[24:], y[24:]).decision_function(rows)


USES = {
    "attributes": lambda model, rows, y: model,
    "predict": lambda model, rows, y: model.predict(rows),
    "decision_function": lambda model, rows, y: model.decision_function(rows),
    "predict_proba": lambda model, rows, y: model.predict_proba(rows),
    "score_samples": lambda model, rows, y: model.score_samples(rows),
    "score": lambda model, rows, y: model.score(rows, y),
    "explain": _explained,
    "certify": _certified,
    "diagnose": lambda model, rows, y: wm.diagnose(model, rows, y).alpha,
    "replay": lambda model, rows, y: model.trace_.replay(len(model.trace_) // 2),
    "partial_fit": _continued,
}


def output_of(use, model, case):
    return described(USES[use](model, INPUTS[case["input"]], TARGETS[case["target"]]))


def result_outputs(result):
    """Of anything but a fitted model. Of its printed text only the figures count, so the wording may improve."""
    found = {"attributes": described(result)}
    if " at 0x" not in (text := str(result)):
        found["printed"] = dict.fromkeys(re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", text), True)
    if hasattr(result, "to_frame"):
        found["to_frame"] = described(result.to_frame())
    if hasattr(result, "replay"):
        found["replay"] = described(result.replay(len(result) // 2))
    if callable(result):
        found["values"] = described(result(INPUTS["dense"], INPUTS["dense"][ROWS % 5 == 0]))
    return found


def run_command(*arguments):
    """Run the command in this process, and return what it prints."""
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", ["widemargin", *map(str, arguments)]), contextlib.redirect_stdout(printed):
        try:
            runpy.run_module("widemargin", run_name="__main__")
        except SystemExit as stop:
            assert not stop.code, arguments
    return printed.getvalue()


def command_outputs(model_file, data_file, flags, scratch):
    run_command("predict", model_file, data_file, "-o", scratch / "predictions.csv", *flags)
    found = {"predict": described(pd.read_csv(scratch / "predictions.csv"))}
    # With --data, the model must also recognise its training file.
    flags = ("--row", 2, "--top", 1, "--data", data_file, "--json")
    explanation = json.loads(run_command("explain", model_file, data_file, *flags))
    return found | {"explain": described(explanation)}


def libsvm_outputs(model_file, data_file, flags, scratch):
    run_command("libsvm", "predict", *flags, data_file, model_file, scratch / "predictions")
    words = (scratch / "predictions").read_text("utf-8").split()
    return described(np.array([word for word in words if word != "labels"], float))


def differences(found, pinned, where=""):
    """Each place where `found` lacks or changes something that is pinned. A new key in a dict is no difference."""
    if isinstance(pinned, dict) and isinstance(found, dict):
        for name, value in pinned.items():
            if name in found:
                yield from differences(found[name], value, f"{where}/{name}")
            else:
                yield f"{where}/{name} is lost"
    elif isinstance(pinned, list) and isinstance(found, list) and len(found) == len(pinned):
        for place, (each, value) in enumerate(zip(found, pinned, strict=True)):
            yield from differences(each, value, f"{where}/{place}")
    elif isinstance(pinned, float) and isinstance(found, int | float):
        # Another processor may round the last digits differently.
        if not np.isclose(found, pinned, rtol=1e-9, atol=1e-9, equal_nan=True):
            yield f"{where} is {found!r}, and was {pinned!r}"
    elif found != pinned:
        yield f"{where} is {found!r}, and was {pinned!r}"
