"""Any entrant's KKT gap and dual objective, in float64, from its public attributes and none of our code."""

from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels


def kernel_sums(model: Any, X: Any, rows: np.ndarray, support: np.ndarray, coef: np.ndarray) -> np.ndarray:
    gamma = 1 / (X.shape[1] * X.var()) if model.gamma == "scale" else model.gamma
    settings = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0}
    vectors, sums = X[support[coef != 0]], []
    for start in range(0, len(rows), 512):
        values = pairwise_kernels(X[rows[start : start + 512]], vectors, model.kernel, filter_params=True, **settings)
        sums.append(values @ coef[coef != 0])
    return np.concatenate(sums)


def kkt_gap(residual: np.ndarray, beta: np.ndarray, lower: Any, upper: Any) -> float:
    # A float32 entrant cannot sit exactly on a bound.
    slack = 2e-7 * np.abs(beta) if np.array_equal(beta, beta.astype(np.float32)) else 0.0
    return float(residual[beta < upper - slack].max() - residual[beta > lower + slack].min())


def true_gap_and_dual(model: Any, X: Any, y: np.ndarray) -> tuple[float, float]:
    coef = np.asarray(model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_, float)
    support, name = np.asarray(model.support_).astype(int), type(model).__name__
    if name.endswith("SVC"):
        return _classifier(model, X, y, support, coef)
    rows, beta = np.arange(len(y)), np.bincount(support, coef[0], len(y))
    scores = kernel_sums(model, X, rows, rows, beta)
    if name == "OneClassSVM":
        return kkt_gap(-scores, beta, 0.0, 1.0), float(-beta @ scores / 2)
    residual, dual = y - scores, float(beta @ (y - scores / 2))
    up, down, C = np.maximum(beta, 0), np.minimum(beta, 0), model.C
    if name == "NuSVR":
        return max(kkt_gap(residual, up, 0.0, C), kkt_gap(residual, down, -C, 0.0)), dual
    twins, lower = np.concatenate([residual - model.epsilon, residual + model.epsilon]), np.repeat([0, -C], len(y))
    return kkt_gap(twins, np.concatenate([up, down]), lower, lower + C), dual - model.epsilon * np.abs(beta).sum()


def _classifier(model: Any, X: Any, y: np.ndarray, support: np.ndarray, coef: np.ndarray) -> tuple[float, float]:
    """The worst gap and the summed objective over the pairs."""
    classes, gaps, dual = np.unique(y), [], 0.0
    for i, j in combinations(range(len(classes)), 2):
        rows = np.flatnonzero(np.isin(y, classes[[i, j]]))
        by_row = np.zeros(len(y))
        for label, line, sign in ((classes[i], j - 1, 1), (classes[j], i, -1)):
            by_row[support[y[support] == label]] = sign * np.abs(coef[line, y[support] == label])
        beta, signs = by_row[rows], np.where(y[rows] == classes[i], 1.0, -1.0)
        scores = kernel_sums(model, X, rows, rows, beta)
        if type(model).__name__ == "SVC":
            gaps.append(kkt_gap(signs - scores, beta, np.minimum(signs, 0) * model.C, np.maximum(signs, 0) * model.C))
            dual += beta @ (signs - scores / 2)
            continue
        # The model is the solver's point over its margin. The gap is the larger of that in either's units.
        margin = model.nu * len(rows) / np.abs(beta).sum()
        limit = np.abs(beta).max() if np.isclose(margin * np.abs(beta).max(), 1, rtol=1e-5) else 1 / margin
        for side in (signs > 0, signs < 0):
            gaps.append(max(1, margin) * kkt_gap(-(signs * scores)[side], np.abs(beta[side]), 0.0, limit))
        dual -= margin**2 * (beta @ scores) / 2
    return max(gaps), float(dual)
