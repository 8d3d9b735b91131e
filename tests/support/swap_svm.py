"""A pytest plugin that runs scikit-learn's own SVM tests, from the installed package, on our classes.

`test_sklearn_suite.py` starts it in a process of its own, so that every other test still sees scikit-learn's.
"""

import pytest
import sklearn.svm

import widemargin

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR", "l1_min_c"):
    setattr(sklearn.svm, name, getattr(widemargin, name))
sklearn.svm._bounds.l1_min_c = widemargin.l1_min_c

# Another release may have changed a test so that it passes, so only this one must fail exactly as listed.
LISTED_FOR = "1.9."
NOT_RAISED = pytest.fail.Exception
NO_DEPRECATION = "a deprecation that we do not share: probability=True stays"

# A test's name, with its parameters if only some fail; how it fails; and why.
EXPECTED_FAILURES = {
    "test_tweak_params": (AssertionError, "a private attribute: _dual_coef_"),
    "test_gamma_scale": (AttributeError, "a private attribute: _gamma"),
    "test_svc_raises_error_internal_representation": (AttributeError, "a private attribute: _n_support"),
    "test_probability_raises_futurewarning": (NOT_RAISED, NO_DEPRECATION),
    "test_svc_nusvc_probA_probB_deprecated": (NOT_RAISED, NO_DEPRECATION),
    "test_bad_input": (NOT_RAISED, "a fault that we fix: it wants sparse rows refused after a dense fit"),
    "test_svr_errors": (ValueError, "a fault that we fix: it wants fit to accept a kernel of the wrong shape"),
    "test_custom_kernel_not_array_input[SVC]": (
        AssertionError,
        "a fault that we fix: its kernel is right only against all training rows, and we pass the support vectors",
    ),
    "test_linear_svm_convergence_warnings": (NOT_RAISED, "another solver's name and step count: Liblinear"),
}
# These pass or fail with the processor, or with scikit-learn's release.
UNSETTLED = {
    "test_custom_kernel_not_array_input[SVR]": "another solver's rounding: two fits must agree to the last bit",
    "test_svc_clone_with_callable_kernel": "another solver's rounding: two fits at tol=1e-3 must agree to 1e-6",
}
if not sklearn.__version__.startswith(LISTED_FOR):
    UNSETTLED |= {
        f"test_negative_sample_weights_mask_all_samples[weights-are-{kind}-NuSVC]": "another release's error message"
        for kind in ("zero", "negative")
    }


def pytest_collection_modifyitems(items):
    is_strict = sklearn.__version__.startswith(LISTED_FOR)
    for item in items:
        if listed := EXPECTED_FAILURES.get(item.name) or EXPECTED_FAILURES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(raises=listed[0], reason=listed[1], strict=is_strict))
        elif item.name in UNSETTLED:
            item.add_marker(pytest.mark.xfail(raises=AssertionError, reason=UNSETTLED[item.name], strict=False))
