"""Build scikit-learn's fitted estimators. This is the one module that sets its private attributes."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline

# Not from sklearn.svm, which holds our classes under `widemargin run`.
from sklearn.svm._classes import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

from ..._core.arrays import Floats, to_dense
from ..._core.labels import class_pairs
from ..._estimators.kernel_model import sparse_like_sklearn
from ..._estimators.linear_model import LinearModel
from ..._models.decision_function import DecisionFunction, Expansion
from ..._models.pairs import first_class_sign
from ...kernels._choice import Precomputed, is_user_function
from .kernels import LIBSVM_KERNELS, InexpressibleError, SklearnKernel, translate

COUNTERPARTS = {
    **{kind.__name__: kind for kind in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, Perceptron)},
    **{"SVCCV": SVC, "SVRCV": SVR, "LowRankSVR": SVR, "LowRankSVC": LinearSVC, "KernelPerceptron": Perceptron},
}
# A linear kernel's weights are corrected if its support vectors miss a score by more than this.
_MOST_UNCORRECTED = 1e-7


def unfitted(model: Any) -> Any:
    """The counterpart, with the parameters that both have."""
    result = COUNTERPARTS[type(model).__name__]()
    ours = model.get_params(deep=False)
    shared = {name: ours[name] for name in result.get_params(deep=False) if name in ours}
    if not shared.get("probability"):  # scikit-learn 1.9 deprecates False too
        shared.pop("probability", None)
    return result.set_params(**shared)


def fitted(model: Any) -> Any:
    result = unfitted(model)
    _copy_attributes(model, result, "classes_", "n_iter_")
    if issubclass(type(model), LinearModel):
        steps = [_linear(result, model.coef_, model.intercept_)]
    elif hasattr(result, "kernel"):
        steps = _kernel_svm(model, result)
    else:
        steps = _kernel_map_and_linear(model, result)
    _copy_attributes(model, steps[0], "n_features_in_", "feature_names_in_")
    return make_pipeline(*steps) if len(steps) > 1 else result


def _copy_attributes(source: Any, target: Any, *names: str) -> None:
    vars(target).update({name: getattr(source, name) for name in names if hasattr(source, name)})


def _linear(result: Any, coef: Any, intercept: Floats) -> Any:
    result.coef_, result.intercept_, result.n_features_in_ = coef, intercept, coef.shape[-1]
    if isinstance(result, Perceptron):
        result.t_ = 1.0  # partial_fit needs it, though a constant rate makes no use of it
    return result


def _kernel_and_vectors(model: Any, expansion: Expansion) -> tuple[SklearnKernel, Any]:
    """The vectors have been through the kernel's steps."""
    vectors = expansion.vectors
    if isinstance(expansion.kernel, Precomputed):
        return SklearnKernel("precomputed"), vectors
    if is_user_function(expansion.kernel):
        return SklearnKernel(expansion.kernel), vectors
    kernel = translate(expansion.kernel, model.n_features_in_, sp.issparse(vectors))
    if kernel.steps and not len(expansion.support):
        raise InexpressibleError("it has no support vectors, and predicts a constant. Use sklearn.dummy")
    for step in kernel.steps:
        vectors = step.transform(vectors)
    return kernel, vectors


def _kernel_svm(model: Any, result: Any) -> list[Any]:
    expansion = _adding_up_to_weights(model._decision)
    kernel, vectors = _kernel_and_vectors(model, expansion)
    result.set_params(**kernel.svm_parameters())
    coef, counts = kernel.factor * expansion.coef, np.diff(expansion.bounds).astype(np.int32)
    result.support_, result.shape_fit_ = expansion.support.astype(np.int32), model.shape_fit_
    if callable(result.kernel):  # it is called against the stored rows, of which only these are needed
        result._BaseLibSVM__Xfit, vectors = vectors, np.empty((0, 0))
        result.support_, result.shape_fit_ = np.arange(counts.sum(), dtype=np.int32), (int(counts.sum()),)
    elif kernel.steps:
        result.n_features_in_ = vectors.shape[1]
        result.shape_fit_ = (model.shape_fit_[0], vectors.shape[1])

    result._sparse = sp.issparse(vectors)
    result.support_vectors_ = _csr(vectors) if result._sparse else np.ascontiguousarray(vectors, np.float64)
    layout = _csr_with_zeros if result._sparse else np.ascontiguousarray
    # The private pair has LIBSVM's signs, which for two classes are the opposite of the public ones.
    sign = first_class_sign(len(counts))
    result.dual_coef_, result._dual_coef_ = layout(coef), layout(sign * coef)
    result.intercept_, result._intercept_ = model.intercept_, sign * model.intercept_
    # LIBSVM counts two classes in a regression or a one-class model.
    result._n_support = counts if len(counts) > 1 else counts.repeat(2)
    result._gamma = float(kernel.parameters.get("gamma", 0.0))
    result._probA, result._probB = getattr(model, "probA_", np.empty(0)), getattr(model, "probB_", np.empty(0))
    result._effective_probability = bool(len(result._probA))  # read since scikit-learn 1.9
    result._num_iter, result.fit_status_ = np.atleast_1d(model.n_iter_), getattr(model, "fit_status_", 0)
    _copy_attributes(model, result, "class_weight_", "offset_")
    return [*kernel.steps, result]


def _adding_up_to_weights(decision: DecisionFunction) -> Expansion:
    """If w was solved for directly, one more vector for each decision holds what the others lack of it."""
    expansion = decision.expansion
    if decision.given_weights is None:
        return expansion
    vectors, lacking = expansion.vectors, decision.given_weights - to_dense(DecisionFunction(expansion).weights)
    if len(expansion.support) and np.abs(vectors @ lacking.T).max() <= _MOST_UNCORRECTED:
        return expansion
    groups = len(expansion.bounds) - 1
    first, second = np.transpose(class_pairs(max(groups, 2)))
    coef = np.zeros((len(expansion.coef), len(first)))
    coef[second - 1, np.arange(len(first))] = 1.0
    owners = np.concatenate([np.arange(groups).repeat(np.diff(expansion.bounds)), first])
    order = np.argsort(owners, kind="stable")
    joined = (
        sp.vstack([vectors, sp.csr_array(lacking)], "csr") if sp.issparse(vectors) else np.vstack([vectors, lacking])
    )
    return replace(
        expansion,
        vectors=joined[order],
        support=np.concatenate([expansion.support, np.full(len(first), -1)])[order],
        coef=np.hstack([expansion.coef, coef])[:, order],
        bounds=np.searchsorted(owners[order], np.arange(groups + 1)),
    )


def _csr(rows: Any) -> Any:
    """As LIBSVM reads it: sorted, with 32-bit indices."""
    rows = sparse_like_sklearn(rows).astype(np.float64)
    rows.sum_duplicates()
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def _csr_with_zeros(coef: Floats) -> Any:
    """scikit-learn reads `data` as the dense matrix."""
    rows = _csr(np.ones(coef.shape))
    rows.data = coef.flatten()
    return rows


def _kernel_map_and_linear(model: Any, result: Any) -> list[Any]:
    """scikit-learn's kernel classifiers vote by pairs, so one class against the rest needs a linear model."""
    expansion = model._decision.expansion
    if is_user_function(expansion.kernel):
        raise InexpressibleError("Nystroem takes no Python function of two matrices. Use a built-in kernel")
    kernel, vectors = _kernel_and_vectors(model, expansion)
    coef = kernel.factor * expansion.coef
    if kernel.metric == "precomputed":
        weights = np.zeros((len(coef), model.n_features_in_))
        weights[:, expansion.support] = coef
        return [_linear(result, weights, model.intercept_)]
    # With the coefficients as its normalization, the map gives the scores, and needs no square matrix.
    mapping = Nystroem(kernel.metric, n_components=vectors.shape[0], **kernel.parameters)
    mapping.components_, mapping.component_indices_, mapping.normalization_ = vectors, expansion.support, coef
    mapping.n_features_in_, mapping._n_features_out = vectors.shape[1], len(coef)
    return [*kernel.steps, mapping, _linear(result, np.eye(len(coef)), model.intercept_)]


def has_same_parameters(model: Any) -> bool:
    """Whether `unfitted` gives an estimator that fits the same kind of model."""
    kernel = getattr(model, "kernel", "linear")
    is_known = kernel in LIBSVM_KERNELS if isinstance(kernel, str) else is_user_function(kernel)
    return type(model).__name__ == COUNTERPARTS[type(model).__name__].__name__ and is_known
