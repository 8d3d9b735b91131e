"""scikit-learn's common checks. The tight tolerance lets them compare weights with repeated rows."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import (
    SVC,
    SVR,
    KernelPerceptron,
    LinearSVC,
    LinearSVR,
    LowRankSVC,
    LowRankSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    Perceptron,
)

ESTIMATORS = [
    SVC(tol=1e-8),
    SVC(tol=1e-8, kernel="linear"),
    SVC(tol=1e-8, kernel="precomputed"),
    SVC(tol=1e-8, probability=True),
    NuSVC(tol=1e-8),
    NuSVC(tol=1e-8, nu=0.3),
    SVR(tol=1e-10),
    SVR(tol=1e-10, kernel="linear"),
    SVR(tol=1e-10, kernel="precomputed"),
    NuSVR(tol=1e-10),
    OneClassSVM(tol=1e-10),
]
PERCEPTRONS = [
    Perceptron(max_iter=20),
    Perceptron(max_iter=20, form="dual", keep="average"),
    KernelPerceptron(max_iter=20),
    KernelPerceptron(max_iter=20, kernel="precomputed", keep="best"),
]
WEIGHTS_AS_COPIES = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def cannot_apply(estimator):
    if isinstance(estimator, Perceptron | KernelPerceptron):
        return dict.fromkeys(WEIGHTS_AS_COPIES, "a weight scales one update, where each copy of a row is judged anew")
    if isinstance(estimator, NuSVC):
        # Each of these checks, but for the last, passes with the other nu.
        if estimator.nu == 0.5:
            reasons = dict.fromkeys(WEIGHTS_AS_COPIES, "this nu is infeasible for the check's classes")
        else:
            reasons = {"check_estimator_sparse_tag": "the margin vanishes at this nu, on random labels, with a warning"}
        return reasons | {"check_class_weight_classifiers": "weights ten million to one allow no nu above 1e-6"}
    if getattr(estimator, "probability", False):
        reason = "copies of a row fall in different calibration folds, where one weighted row cannot"
        return dict.fromkeys(WEIGHTS_AS_COPIES, reason)
    return {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=cannot_apply)
def test_common_checks(estimator, check):
    check(estimator)


# Most checks use classes that overlap, where no pass can be clean.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(PERCEPTRONS, expected_failed_checks=cannot_apply)
def test_common_checks_on_perceptrons(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*penalises the intercept")
@parametrize_with_checks(
    [
        *(LinearSVC(tol=1e-8, **own) for own in ({}, {"loss": "hinge"}, {"penalty": "l1"})),
        LinearSVC(tol=1e-8, multi_class="crammer_singer"),
        LinearSVR(tol=1e-8),
        LowRankSVC(tol=1e-8),
        LowRankSVR(tol=1e-10),
    ],
    expected_failed_checks=cannot_apply,
)
def test_common_checks_on_linear_and_low_rank_models(estimator, check):
    check(estimator)
