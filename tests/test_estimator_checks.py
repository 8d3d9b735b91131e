"""scikit-learn's common checks. The tight tolerance lets them compare weights with repeated rows."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC

ESTIMATORS = [
    SVC(tol=1e-8),
    SVC(tol=1e-8, kernel="linear"),
    SVC(tol=1e-8, kernel="precomputed"),
    SVC(tol=1e-8, probability=True),
]


def cannot_apply(estimator):
    reasons = {}
    if getattr(estimator, "probability", False):
        reason = "copies of a row fall in different calibration folds, where one weighted row cannot"
        reasons |= {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    return reasons


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=cannot_apply)
def test_common_checks(estimator, check):
    check(estimator)
