"""The benchmark's data sets and cases."""

import lzma
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.preprocessing import MinMaxScaler, StandardScaler


@dataclass(frozen=True)
class Data:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def load(folder: Path, name: str, scaling: str | None = None, sparse: bool = False) -> Data:
    """Read a data set. One without a test file is tested on itself."""
    if name == "mnist":
        with np.load(folder / "mnist.npz") as file:
            X, X_test = (file[part].reshape(-1, 784) / 255 for part in ("X_train", "X_test"))
            return Data(X, file["y_train"].astype(float), X_test, file["y_test"].astype(float))
    train, test = (folder / f"{name}.{part}.libsvm.xz" for part in ("train", "test"))
    with lzma.open(train) as first, lzma.open(test if test.exists() else train) as second:
        X, y, X_test, y_test = load_svmlight_files([first, second], zero_based=False)
    if sparse:
        for matrix in (X, X_test):  # scikit-learn's SVMs refuse 64-bit indices
            matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    else:
        X, X_test = X.toarray(), X_test.toarray()
    if scaling:
        scaler = (StandardScaler() if scaling == "z" else MinMaxScaler((-1, 1))).fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return Data(X, y, X_test, y_test)


@dataclass(frozen=True)
class Case:
    source: str
    parameters: dict[str, Any]
    estimator: str = "SVC"
    scaling: str | None = None
    sparse: bool = False
    rows: int | None = None
    # The labels that count as positive, when many classes are reduced to two.
    positive: tuple[int, ...] = field(default=())
    target_unit: float = 1.0
    # Peers take minutes on these, so they run only when named, and against the quickest peer alone.
    is_long: bool = False

    def load(self, folder: Path) -> Data:
        data = load(folder, self.source, self.scaling, self.sparse)
        y, y_test = (
            np.where(np.isin(labels, self.positive), 1.0, -1.0) if self.positive else labels / self.target_unit
            for labels in (data.y, data.y_test)
        )
        X = data.X if self.rows is None else data.X[: self.rows].copy()
        return Data(X, y[: self.rows], data.X_test, y_test)


MAIN = {
    "a9a": Case("a9a", {"C": 1, "gamma": 0.05}),
    "w8a": Case("w8a", {"C": 8, "gamma": 0.05}),
    "ijcnn1": Case("ijcnn1", {"C": 32, "gamma": 2}),
    "cod-rna": Case("cod-rna", {"C": 8, "gamma": 0.125}, scaling="z"),
    "magic-stiff": Case("magic", {"C": 1000, "gamma": 0.1}, scaling="z"),
    "mnist-parity": Case("mnist", {"C": 10, "gamma": 0.02}, rows=15_000, positive=(1, 3, 5, 7, 9)),
    "letter": Case("letter", {"C": 16, "gamma": 4}, scaling="range"),
    "letter-a": Case("letter", {"C": 100, "gamma": 0.25}, scaling="range", positive=(1,)),
    "sms-spam": Case("sms-spam", {"C": 10, "gamma": 0.5}, sparse=True),
    "cadata": Case("cadata", {"C": 10, "gamma": 0.25, "epsilon": 0.1}, "SVR", scaling="z", target_unit=1e5),
    "covtype": Case("covtype", {"C": 32, "gamma": 32}, positive=(2,), is_long=True),
    "mnist": Case("mnist", {"C": 10, "gamma": 0.02}, is_long=True),
}
ADDED = {
    "default-cache": replace(MAIN["mnist-parity"], parameters={"C": 10, "gamma": 0.02, "cache_size": 200}, rows=10_000),
    "polynomial": Case("ijcnn1", {"kernel": "poly", "C": 10, "gamma": 0.5, "coef0": 1}, rows=15_000),
    "sigmoid": Case("a9a", {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5}, rows=10_000),
    "probability": Case("cod-rna", {"C": 8, "gamma": 0.125, "probability": True}, scaling="z", rows=10_000),
    "defaults-1000": Case("cod-rna", {"cache_size": 200}, scaling="z", rows=1000),
    "defaults-2500": Case("letter", {"cache_size": 200}, scaling="range", rows=2500),
    "defaults-5000": Case("a9a", {"cache_size": 200}, rows=5000),
}
OTHER_MACHINES = {
    "cadata-nu": Case("cadata", {"C": 1, "gamma": 0.25, "nu": 0.5}, "NuSVR", scaling="z", target_unit=1e5),
    "magic-nu": Case("magic", {"nu": 0.35, "gamma": 0.1}, "NuSVC", scaling="z"),
    "cod-rna-one-class": Case("cod-rna", {"nu": 0.1, "gamma": 0.125}, "OneClassSVM", scaling="z", rows=30_000),
}
GROUPS = {"Main cases": MAIN, "Added cases": ADDED, "The other kernel machines": OTHER_MACHINES}
CASES = MAIN | ADDED | OTHER_MACHINES
