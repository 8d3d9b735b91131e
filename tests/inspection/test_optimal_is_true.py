"""No fit is optimal that `certify` rejects, on any formulation, kernel, offset, scale and C."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KERNEL_SVMS = ["SVC", "NuSVC", "SVR", "NuSVR", "NuSVR", "OneClassSVM"]
KERNELS = ["linear", "linear", "linear", "rbf", "rbf", "poly", "cosine", "laplacian", "precomputed"]


def hard_case(seed, kinds):
    r = np.random.default_rng(seed)
    rows, columns = int(r.choice([8, 20, 40, 90])), int(r.choice([1, 2, 5, 30, 100]))
    X = r.normal(size=(rows, columns))
    signal = X[:, 0] * r.choice([0, 1, 3]) + r.normal(size=rows)
    if r.random() < 0.15:
        X[rows // 2 :] = X[: rows - rows // 2]
    X *= 10.0 ** r.choice([0, 0, 0, -4, -2, 2, 4])
    if r.random() < 0.2:
        X[:, 0] *= 10.0 ** r.choice([2, 4, 6])
    X[:, -1 if r.random() < 0.5 else slice(None)] += r.choice([0, 0, 1e2, 1e4, 1e6, 1e9, 1e12])
    kind, kernel = str(r.choice(kinds)), str(r.choice(KERNELS))
    tol = float(r.choice([1e-3, 1e-3, 1e-3, 1e-6, 1e-9, 1e-12]))
    model = getattr(wm, kind)(tol=tol, max_iter=int(r.choice([20000, 20000, 20000, r.integers(1, 300)])))
    if hasattr(model, "C"):
        model.C = 10.0 ** r.choice([-4, -2, 0, 2, 4, 6, 8, 10, 14])
    if hasattr(model, "nu"):
        model.nu = float(r.choice([0.01, 0.1, 0.5, 0.6]))
    y = signal * 10.0 ** r.choice([0, 0, 0, 3, -3]) + r.choice([0, 0, 0, 1e4, 1e9])
    if kind.endswith("SVC"):
        y = np.argsort(np.argsort(signal)) * r.choice([2, 3]) // rows
    if hasattr(model, "kernel"):
        model.kernel = kernel
    if kernel == "precomputed":
        X = X @ X.T
    elif r.random() < 0.15:
        X = sp.csr_array(X)
    weights = None if r.random() < 0.7 else r.uniform(0.1, 3, rows)
    if kind not in KERNEL_SVMS:
        model.max_iter = min(model.max_iter, 100)
        model.penalize_intercept = bool(r.integers(2))
    return model, X, y, weights


def count_optimal(seeds, kinds):
    count = 0
    for seed in seeds:
        model, X, y, weights = hard_case(seed, kinds)
        try:
            certificate = model.fit(X, y, weights).certificate_
        except ValueError as error:
            assert "nu is infeasible" in str(error), seed
            continue
        assert certificate.status != "not_optimal", seed
        if certificate.optimal:
            assert wm.certify(model, X, y, weights).optimal, (seed, model)
            count += 1
    return count


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_a_kernel_svm_that_is_optimal_passes_its_audit(first):
    assert count_optimal(range(first, first + 100), KERNEL_SVMS) > 40


def test_so_do_the_rarest_cases():
    """Far origins, huge targets, closed tubes, stopped fits, and one-class scores that dwarf tol."""
    seeds = [412, 467, 549, 561, 704, 748, 812, 1145, 1638, 2331, 2405, 2650, 3007, 3665, 4546, 4601, 4768, 7370]
    assert count_optimal(seeds, KERNEL_SVMS) > 0


@pytest.mark.parametrize(("family", "rare"), [("Linear", [488, 601, 624]), ("LowRank", [54, 161, 195, 231, 387])])
def test_a_linear_svm_that_is_optimal_passes_its_audit(family, rare):
    assert count_optimal([*range(40), *rare], [f"{family}SVC", f"{family}SVR"]) > 15


@pytest.mark.parametrize("C", [1e6, 1e10])
def test_a_closed_tube_far_from_the_origin_gives_the_model_of_a_lower_c(C):
    r = np.random.default_rng(0)
    X = r.normal(size=(40, 100))
    X[:, -1] += 1e9
    y = r.normal(size=40)
    model = wm.NuSVR(kernel="linear", C=C).fit(X, y)
    assert model.certificate_.optimal and wm.certify(model, X, y).optimal
    assert_allclose(model.predict(X), y, atol=2e-3)
    assert_allclose(model.coef_, wm.NuSVR(kernel="linear", C=1e4).fit(X, y).coef_, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_stopped_nu_regression_is_judged_as_it_is_stored(kernel):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(30, 5)), r.normal(size=30)
    steps = wm.NuSVR(kernel=kernel, C=100).fit(X, y).n_iter_
    for max_iter in range(steps - 40, steps + 1):
        model = wm.NuSVR(kernel=kernel, C=100, max_iter=max_iter).fit(X, y)
        assert model.certificate_.kkt_violation >= wm.certify(model, X, y).kkt_violation - 1e-9
