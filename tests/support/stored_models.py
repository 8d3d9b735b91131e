"""A small model of every kind, and what each is expected to do. As a script, it writes the fixtures that are missing.

    python tests/support/stored_models.py [NAME ...]

A fixture stands for the files that users hold, so one that exists is never written again. A case that has
one in an older version gets another only if it is named, as those should be whose form has changed.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import widemargin as wm
from widemargin._formats.wm.archive import FORMAT_VERSION
from widemargin._models.intervals import Residuals
from widemargin._prepare.goal import Goal
from widemargin._prepare.model import PreparedModel, Tuning
from widemargin._prepare.preparation import ColumnPreparation, MatrixPreparation
from widemargin._prepare.target import Target
from widemargin.kernels import RBF, Laplacian, Linear, Matern, Tanimoto
from widemargin.kernels._choice import is_for_counts

FIXTURES = Path(__file__).parents[1] / "fixtures"

# Whole-number arithmetic, since a random generator's stream may change between releases. Fixtures rely on these.
ROWS = np.arange(36)
THREE = ROWS % 3
X = (ROWS[:, None] * [7, 11, 13] + ROWS[:, None] ** 2 * [3, 1, 5]) % 17 / 8 - 1 + (THREE[:, None] == [0, 1, 2])
TWO, NAMES, VALUES = THREE > 0, np.array(["ash", "elm", "oak"])[THREE], X[:, 0] * X[:, 1] + X[:, 2]
SPARSE = sp.csr_matrix(np.where(X > 0, X, 0))
FRAME = pd.DataFrame(X, columns=["length", "größe", "$"])
TABLE = pd.DataFrame(
    {
        "size": np.where(ROWS % 7 == 0, np.nan, X[:, 0]),
        "soil": np.array(["clay", "sand", "loam", "peat"], object)[ROWS % 4],
        "planted": np.datetime64("2020-01-01T00", "s") + ROWS**2 * np.timedelta64(29, "h"),
        "note": [f"{['tall', 'wide', 'old'][row % 3]} tree in row {row % 5}" for row in ROWS],
    }
)
INPUTS = {"dense": X, "sparse": SPARSE, "frame": FRAME, "gram": X @ X.T, "table": TABLE}


def prepared(estimator, rows=TABLE, is_regression=False, labels=NAMES, **record):
    roles = {} if sp.issparse(rows) else {"size": "number", "soil": "category", "planted": "date", "note": "text"}
    preparation = ColumnPreparation.fit(rows, roles) if roles else MatrixPreparation.fit(rows)
    if is_for_counts(getattr(estimator, "kernel", None)):
        preparation = preparation.in_unit_range(rows)
    y = 100 + 5 * VALUES if is_regression else labels.astype(object)
    target = Target("y", "regression").scaled_to(y) if is_regression else Target.of_classes("y", pd.Series(y))
    estimator.fit(preparation.transform(rows), target.encode(y))
    return PreparedModel(preparation, estimator, target, roles, ROWS + 2, source="trees.csv", **record)


def streamed(perceptron):
    return perceptron.partial_fit(X[:12], THREE[:12], classes=[0, 1, 2]).partial_fit(X[12:24], THREE[12:24])


_TUNING = Tuning({"C": 1.0}, 0.75, {"param_C": np.ones(1), "mean_test_score": np.array([0.75])}, "accuracy", 5, 36)
_RESIDUALS = Residuals.of(VALUES, 1.0 + THREE)
_GOAL = Goal("f1", "ash", 0.9, None, -0.75, 0.92, 0.5, "plot", "surveyed", "area")
_ASH_OR_NOT = np.where(TWO, "other", "ash")

_SUM = 0.6 * RBF([0.5, 0.0, 2.0]) + (Laplacian([1.0, 0.25]) * Matern(2.5)).on(["$", "length"]) * 0.4

# name: (the input that it takes, how it is made)
CASES = {
    "svc": ("frame", lambda: wm.SVC(probability=True, random_state=np.random.RandomState(1)).fit(FRAME, NAMES)),
    "svc-sparse": ("sparse", lambda: wm.SVC(kernel="poly", coef0=1, class_weight={0: 2.5}).fit(SPARSE, THREE)),
    "svc-linear": ("dense", lambda: wm.SVC(kernel="linear").fit(X, NAMES.astype(object))),
    "svc-hard": ("dense", lambda: wm.SVC(C=np.inf, kernel=Laplacian()).fit(X, TWO)),
    "svc-precomputed": ("gram", lambda: wm.SVC(kernel="precomputed").fit(X @ X.T, THREE)),
    "svc-composite": ("frame", lambda: wm.SVC(kernel=_SUM).fit(FRAME, NAMES)),
    "svr-composite": ("sparse", lambda: wm.SVR(kernel=Tanimoto() * (Linear().on([-1]) + RBF())).fit(SPARSE, VALUES)),
    "nu-svc": ("dense", lambda: wm.NuSVC(kernel=RBF(sigma=2)).fit(X, THREE.astype("datetime64[D]"))),
    "svr": ("dense", lambda: wm.SVR(kernel="sigmoid", gamma=0.1).fit(X, VALUES)),
    "nu-svr": ("sparse", lambda: wm.NuSVR(kernel="cosine").fit(SPARSE, VALUES)),
    "one-class": ("dense", lambda: wm.OneClassSVM(nu=0.2).fit(X)),
    "linear-svc": ("frame", lambda: wm.LinearSVC().fit(FRAME, NAMES)),
    "linear-svc-l1": ("sparse", lambda: wm.LinearSVC(penalty="l1").fit(SPARSE, TWO).sparsify()),
    "linear-svc-joint": ("dense", lambda: wm.LinearSVC(multi_class="crammer_singer").fit(X, THREE)),
    "linear-svr": ("dense", lambda: wm.LinearSVR().fit(X, VALUES)),
    "low-rank-svc": ("frame", lambda: wm.LowRankSVC(rank=8).fit(FRAME, NAMES)),
    "low-rank-svc-precomputed": ("gram", lambda: wm.LowRankSVC(kernel="precomputed").fit(X @ X.T, TWO)),
    "low-rank-svr": ("sparse", lambda: wm.LowRankSVR(kernel="laplacian", rank=8).fit(SPARSE, VALUES)),
    "perceptron": ("sparse", lambda: wm.Perceptron(max_iter=3, keep="best", trace=True).fit(SPARSE, TWO)),
    "perceptron-stream": ("dense", lambda: streamed(wm.Perceptron(keep="average", trace=True))),
    "kernel-perceptron": ("dense", lambda: wm.KernelPerceptron(max_iter=3, keep="average").fit(X, TWO)),
    "kernel-perceptron-stream": ("dense", lambda: streamed(wm.KernelPerceptron(budget=5, keep="best", trace=True))),
    "kernel-perceptron-precomputed": ("gram", lambda: wm.KernelPerceptron(kernel="precomputed").fit(X @ X.T, TWO)),
    "svc-cv": ("frame", lambda: wm.SVCCV(Cs=[1, np.inf], gammas=2, cv=2, scoring="f1_macro").fit(FRAME, NAMES)),
    "svr-cv": ("dense", lambda: wm.SVRCV(Cs=2, kernel="linear", cv=[(ROWS[:24], ROWS[24:])]).fit(X, VALUES)),
    "svr-cv-intervals": ("dense", lambda: wm.SVRCV(Cs=2, gammas=2).fit(X, VALUES, 1 + THREE)),
    "auto-svc": ("table", lambda: wm.AutoSVC(probability=True, random_state=0).fit(TABLE, NAMES)),
    "auto-svr": ("sparse", lambda: wm.AutoSVR(cv=3, random_state=0).fit(SPARSE, 100 + 5 * VALUES)),
    "prepared-auto": ("table", lambda: prepared(wm.AutoSVC(random_state=0))),
    "prepared": ("table", lambda: prepared(wm.SVC(), tuning=_TUNING)),
    "prepared-threshold": ("table", lambda: prepared(wm.SVC(), labels=_ASH_OR_NOT, _goal=_GOAL)),
    "prepared-regression": ("table", lambda: prepared(wm.LinearSVR(), is_regression=True)),
    "prepared-intervals": ("table", lambda: prepared(wm.SVR(), is_regression=True, _residuals=_RESIDUALS)),
    "prepared-chi2": ("table", lambda: prepared(wm.SVC(kernel="chi2"))),
    "prepared-tanimoto": ("sparse", lambda: prepared(wm.SVC(kernel="tanimoto"), SPARSE)),
    "prepared-matrix": ("sparse", lambda: prepared(wm.KernelPerceptron(), SPARSE)),
}


def table_pipeline(estimator):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, ["size"]), (OneHotEncoder(), ["soil"]), (TfidfVectorizer(), "note"))
    return make_pipeline(columns, estimator)


# These need skops.
WRAPPED_CASES = {
    "pipeline": ("table", lambda: table_pipeline(wm.SVC(kernel=RBF(0.5))).fit(TABLE, NAMES)),
    "calibrated": ("frame", lambda: CalibratedClassifierCV(wm.LinearSVC(), cv=2).fit(FRAME, NAMES)),
    "threshold": ("dense", lambda: TunedThresholdClassifierCV(wm.SVC(), cv=2).fit(X, TWO)),
}


def fitted(name):
    with warnings.catch_warnings(action="ignore"):  # of perceptrons that run out of passes
        return (CASES | WRAPPED_CASES)[name][1]()


def outputs(model, rows):
    """What a model does, as JSON. It trains the model further, if that can be done."""
    predictions = model.predict(rows)
    found = {"predict": predictions if predictions.dtype.kind == "f" else [str(label) for label in predictions]}
    if getattr(model, "_residuals", None) is not None:
        found["predict_interval"] = model.predict_interval(rows[:6], 0.8)
    if isinstance(model, PreparedModel):
        model, rows = model.estimator, model.transform(rows)
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(rows[:6])
    if type(model).__module__.startswith("sklearn"):
        return {name: np.asarray(value).tolist() for name, value in found.items()}
    explanation = wm.explain(model, rows[:1], top=None)[0]
    order = np.argsort(explanation.rows)
    found.update(voters=explanation.rows[order], votes=explanation.contributions[order])
    if certificate := getattr(model, "certificate_", None):
        found.update(status=certificate.status, bounds=[[pair.primal, pair.dual] for pair in certificate.pairs])
    if getattr(model, "trace_", None) is not None:
        found["replay"] = model.trace_.replay(len(model.trace_) // 2).alpha
    if hasattr(model, "partial_fit") and rows.shape[1] == 3:
        labels = model.classes_[ROWS % len(model.classes_)]
        found["partial_fit"] = model.partial_fit(rows[24:], labels[24:]).decision_function(rows[:6])
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    folder = FIXTURES / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, (source, _) in (CASES | WRAPPED_CASES).items():
        is_due = name in sys.argv[1:] or not any(FIXTURES.glob(f"v*/{name}.wm"))
        if is_due and not (path := folder / f"{name}.wm").exists():
            wm.save(fitted(name), path)
            # The command's files restart a stream from the kept votes, so their outputs are those after loading.
            model = wm.load(path) if name.startswith("prepared") else fitted(name)
            expected = {"input": source, "outputs": outputs(model, INPUTS[source])}
            if name in WRAPPED_CASES:
                expected["sklearn_version"] = sklearn.__version__
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n", "utf-8")
            print(path)
