"""Write the fixtures that pin a release. Run it once, with that release's code, when the release is made.

    python tests/support/pin_release.py

It writes `tests/fixtures/release-VERSION/`, and refuses to if that exists: the files stand for those that users hold.
The pickles and model files lie in its `files.zip`, and what they did lies beside that as JSON.
No pickle holds a pandas object or an array of dates: the oldest pandas and NumPy that are allowed need not read those
as the newest write them.
"""

import contextlib
import json
import operator
import pickle
import shutil
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import dask.array as da
import numpy as np
from release_outputs import (
    INPUTS,
    TARGETS,
    USES,
    command_outputs,
    described,
    libsvm_outputs,
    output_of,
    result_outputs,
    run_command,
)
from release_surface import exported, surface
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import laplacian_kernel
from stored_models import CASES, FIXTURES, NAMES, THREE, TWO, X, fitted

import widemargin as wm
from widemargin import kernels

# The targets of the estimators in `stored_models.CASES`.
STORED_TARGETS = {
    "none": "one-class",
    "two": "svc-hard linear-svc-l1 low-rank-svc-precomputed perceptron kernel-perceptron kernel-perceptron-precomputed",
    "three": "svc-sparse svc-precomputed linear-svc-joint perceptron-stream kernel-perceptron-stream",
    "names": "svc linear-svc low-rank-svc svc-cv",
    "objects": "svc-linear",
    "values": "svr nu-svr linear-svr low-rank-svr svr-cv",
}

# name: (the estimator, its input, its target)
MORE_ESTIMATORS = {
    "svc-warm": (wm.SVC(warm_start=True, probability=True, random_state=0), "dense", "two"),
    "svc-hard-linear": (wm.SVC(C=np.inf, kernel="linear"), "separable", "two"),
    "svc-stopped": (wm.SVC(callback=bool, max_iter=5), "dense", "two"),
    "svc-qp": (wm.SVC(solver="qp"), "dense", "two"),
    "svc-function": (wm.SVC(kernel=laplacian_kernel), "dense", "two"),
    "svc-pairwise": (wm.SVC(kernel=kernels.pairwise(operator.eq)), "words", "two"),
    "nu-svc": (wm.NuSVC(kernel=kernels.RBF(sigma=2)), "dense", "three"),
    "nu-svc-warm": (wm.NuSVC(kernel="linear", warm_start=True, probability=True, random_state=0), "sparse", "two"),
    "svr-warm": (wm.SVR(kernel="linear", warm_start=True), "dense", "values"),
    "nu-svr-warm": (wm.NuSVR(kernel=kernels.Polynomial(2, coef0=1), warm_start=True), "dense", "values"),
    "one-class-warm": (wm.OneClassSVM(kernel="precomputed", warm_start=True), "gram", "none"),
    "linear-svc-warm": (wm.LinearSVC(loss="hinge", penalize_intercept=False, warm_start=True), "sparse", "two"),
    "linear-svr-warm": (wm.LinearSVR(epsilon=0.1, warm_start=True), "dense", "values"),
    "perceptron-dual": (wm.Perceptron(form="dual", max_iter=3, trace=True), "dense", "two"),
}
ON_DASK = {"linear-svc-dask": wm.LinearSVC(), "low-rank-svc-dask": wm.LowRankSVC(rank=8)}

INSPECTED = ("svc", "svr", "one-class", "linear-svc-l1", "linear-svc-joint", "low-rank-svr", "perceptron")
INSPECTED += ("kernel-perceptron-stream",)

# name: (the training file, the flags of `train`, the flags of `predict`)
COMMAND_MODELS = {
    "table": ("trees.csv", "--target kind --text note --probability --balanced", "--scores --probabilities"),
    "regression": ("trees.csv", "--target height --model linear --ignore note", ""),
    "tuned": ("trees.csv", "--target kind --tune --ignore note --missing unknown", "--scores"),
    "outliers": ("trees.csv", "--model one-class --ignore note", "--scores"),
    "libsvm-input": ("trees.svm", "--model perceptron --set max_iter=3", "--scores"),
}
# name: (the flags of `libsvm train`, the flags of `libsvm predict`)
LIBSVM_MODELS = {"c-svc": ("-b 1", "-b 1"), "one-class": ("-s 2", ""), "nu-svr": ("-s 4 -t 1", "")}


def estimators():
    for target, names in STORED_TARGETS.items():
        for name in names.split():
            yield name, fitted(name), {"input": CASES[name][0], "target": target}
    for name, (estimator, source, target) in MORE_ESTIMATORS.items():
        yield name, estimator.fit(INPUTS[source], TARGETS[target]), {"input": source, "target": target}
    for name, estimator in ON_DASK.items():
        estimator.fit(da.from_array(X, (18, 3)), da.from_array(TWO, 18))
        yield name, estimator, {"input": "dense", "target": "two"}


def working_outputs(model, case):
    """The outputs of those uses that this model allows."""
    found = {}
    for use in USES:
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            found[use] = output_of(use, model, case)
    return found


def given_to_a_scorer(search, y):
    models = []
    search.set_params(scoring=lambda model, X, y: models.append(model) or 0.0).fit(X, y)
    return models[0]


def results(models):
    for name in INSPECTED:
        model, case = models[name]
        rows, y = INPUTS[case["input"]], TARGETS[case["target"]]
        yield f"explain-{name}", wm.explain(model, rows[:1], top=2)
        yield f"diagnose-{name}", wm.diagnose(model, rows, y)
        if hasattr(model, "certificate_"):
            yield f"certify-{name}", wm.certify(model, rows, y)
        else:
            yield f"trace-{name}", model.trace_
            yield f"replay-{name}", model.trace_.replay(2)
    yield "certificate", models["low-rank-svc"][0].certificate_
    history = []
    wm.SVC(callback=history.append).fit(X, NAMES)
    yield "progress", history[-1]
    program = (2 * np.eye(2), [-2, -2], [[1, 1]], [1], [[1, -1]], [0.25])
    yield "qp-solve", wm.qp.solve(*program)
    yield "qp-check", wm.qp.check(*program, x=[1.5, 0.5])
    for kernel in (kernels.RBF(sigma=2), kernels.Polynomial(2, 0.5, 1), kernels.Sigmoid(0.1, -1), kernels.Laplacian()):
        yield f"kernel-{type(kernel).__name__.lower()}", kernel
    yield from {"kernel-linear": kernels.Linear(), "kernel-cosine": kernels.Cosine()}.items()
    yield "kernel-pairwise", kernels.pairwise(np.dot)


def write_pickle(path, value):
    path.write_bytes(pickle.dumps(value, protocol=4))


def write_json(path, entries):
    lines = (f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}" for name, entry in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def pin_estimators(folder):
    pinned, models = {}, {}
    for name, model, case in estimators():
        models[name] = model, case
        outputs = working_outputs(model, case)  # This comes first, so that the pickle holds what use has cached.
        write_pickle(folder / f"{name}.pkl", model)
        pinned[name] = case | {"outputs": outputs}
        kernel = getattr(model, "kernel", None)
        if not callable(kernel) or type(kernel).__name__ in kernels.__all__:
            wm.save(model, folder / f"{name}.wm")
            loaded = working_outputs(wm.load(folder / f"{name}.wm"), case)
            assert loaded.keys() == outputs.keys(), name
            changed = [use for use in outputs if json.dumps(loaded[use]) != json.dumps(outputs[use])]
            pinned[name]["file"] = {use: loaded[use] for use in changed}
    write_json(folder / "expected.json", pinned)
    return models


def pin_results(folder, models):
    pinned = {}
    for name, result in results(models):
        pinned[name] = result_outputs(result)
        write_pickle(folder / f"{name}.pkl", result)
    write_json(folder / "expected.json", pinned)


def pin_others(folder):
    callables = {name: value for name, value in exported().items() if callable(value)}
    write_pickle(folder / "callables.pkl", callables)
    write_pickle(folder / "unfitted.pkl", {name: kind() for name, kind in callables.items() if hasattr(kind, "fit")})
    try:
        wm.SVC(C=-1).fit(X, TWO)
    except ValueError as error:
        with open(folder / "error.pkl", "wb") as file:
            pickler = pickle.Pickler(file, protocol=4)
            pickler.dispatch_table = {}  # Dask registers a reducer that would add the traceback, with local paths.
            pickler.dump(error)
    searches = {"two": wm.SVCCV(Cs=[1], gammas=[1], cv=2), "values": wm.SVRCV(Cs=[1], gammas=[1], cv=2)}
    models = {target: given_to_a_scorer(search, TARGETS[target]) for target, search in searches.items()}
    write_json(folder / "scored.json", {target: described(model.predict(X)) for target, model in models.items()})
    write_pickle(folder / "scored.pkl", models)


def pin_command(folder, scratch):
    INPUTS["trees.csv"].to_csv(folder / "trees.csv", index=False)
    dump_svmlight_file(INPUTS["trees.svm"], THREE, str(folder / "trees.svm"), zero_based=False)
    pinned = {}
    for name, (data, training, predicting) in COMMAND_MODELS.items():
        path = folder / f"{name}.wm"
        run_command("train", folder / data, "-o", path, *training.split())
        model = wm.load(path)
        pinned[name] = {"data": data, "flags": predicting.split(), "predict": described(model.predict(INPUTS[data]))}
        pinned[name] |= {"attributes": described(model)}
        pinned[name] |= {"outputs": command_outputs(path, folder / data, predicting.split(), scratch)}
        write_pickle(folder / f"{name}.pkl", model)
    write_json(folder / "expected.json", pinned)


def pin_libsvm(folder, data, scratch):
    pinned = {}
    for name, (training, predicting) in LIBSVM_MODELS.items():
        path, flags = folder / f"{name}.model", predicting.split()
        run_command("libsvm", "train", *training.split(), data, path)
        pinned[name] = {"flags": flags, "outputs": libsvm_outputs(path, data, flags, scratch)}
    write_json(folder / "expected.json", pinned)
    scaled = run_command("libsvm", "scale", "-l", 0, "-y", 0, 1, "-s", folder / "ranges", data)
    (folder / "scaled.svm").write_text(scaled, "utf-8")


def pack(folder):
    """Move all but the JSON into one archive, which is less than half the size."""
    stored = sorted(path for path in folder.glob("*/*") if path.suffix != ".json")
    with zipfile.ZipFile(folder / "files.zip", "x", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in stored:
            archive.write(path, path.relative_to(folder))
            path.unlink()


def main():
    destination = FIXTURES / f"release-{wm.__version__}"
    if destination.exists():
        sys.exit(f"{destination} exists, and a release's fixtures are never rewritten.")
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        scratch = Path(temporary)
        folder = scratch / "release"
        for part in ("estimators", "results", "others", "command", "libsvm"):
            (folder / part).mkdir(parents=True)
        pin_results(folder / "results", pin_estimators(folder / "estimators"))
        pin_others(folder / "others")
        pin_command(folder / "command", scratch)
        pin_libsvm(folder / "libsvm", folder / "command/trees.svm", scratch)
        write_json(folder / "surface.json", surface(wm.load(folder / "command/tuned.wm")))
        pack(folder)
        shutil.copytree(folder, destination)
    print(f"Wrote {destination} with the code in {Path(wm.__file__).parent}.")


if __name__ == "__main__":
    main()
