"""Train Crammer and Singer's classifier: all the classes in one problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Floats, Indices, Matrix
from ..._core.certificate import Certificate, Status
from ..._core.labels import ClassLabels
from ..._core.monitor import Reporter
from ..._core.threads import one_blas_thread
from ..._gram.design import MatrixDesign
from ..._gram.layout import arrange
from ..certificate import spec_for
from ..fit import Hyperplanes, LinearFit, LinearFitContext, train_decisions
from ..intercept import LOOSE_GOAL, InterceptLoss, adds_mistakes, least_excess_loss, may_err_too_much
from ..problem import Objective, one_against_rest
from .problem import CrammerSingerProblem, balanced_classes, certify_crammer_singer
from .solver import MulticlassSolution, solve_crammer_singer


class _HalvingReporter(Reporter):
    def report(self, steps: int, violation: float, objectives: Callable[[], tuple[float, float]]) -> None:
        def halved() -> tuple[float, float]:
            primal, dual = objectives()
            return primal / 2, dual / 2

        super().report(steps, violation, halved)


def train_jointly(
    context: LinearFitContext, C: float, bias_squared: float, X: Matrix, data: ClassLabels, previous: Hyperplanes | None
) -> LinearFit:
    if len(data.classes) == 2:
        # The difference of the two planes is the hinge-loss model at twice C, and has twice the objective.
        tasks = one_against_rest(Objective(2 * C, "linear", bias_squared), data.classes, np.ones(2))
        context = replace(context, reporter=_HalvingReporter)
        fit = train_decisions(context, tasks, X, data.labels, data.weights, previous)
        doubled = fit.certificate
        return replace(fit, certificate=replace(doubled, primal=doubled.primal / 2, dual=doubled.dual / 2))
    rows = np.flatnonzero(data.weights)
    design = MatrixDesign(arrange(X if len(rows) == X.shape[0] else X[rows]))
    problem = CrammerSingerProblem(data.labels[rows], len(data.classes), C * data.weights[rows], bias_squared)
    with one_blas_thread(), np.errstate(all="ignore"):
        guess = None if previous is None else _guess(problem, previous, rows)
        found = solve_crammer_singer(problem, design, context.goal, Reporter(context.monitor), context.threads, guess)
        evaluation = _evaluate(context, design, problem, found)
        intercept_loss = _intercept_loss(context, design, problem, found, evaluation)
    beta = np.zeros((len(data.classes), X.shape[0]))
    beta[:, rows] = found.beta.T
    return LinearFit(Hyperplanes(found.w, found.b, beta), found.steps, evaluation.certificate, intercept_loss)


def _guess(problem: CrammerSingerProblem, previous: Hyperplanes, rows: Indices) -> MulticlassSolution:
    """The labels may have changed, so each row's own coefficient is made anew from its others."""
    beta = np.minimum(np.ascontiguousarray(previous.beta[:, rows].T), 0.0)
    beta[problem.own] = 0.0
    beta[problem.own] = -beta.sum(axis=1)
    return MulticlassSolution(previous.w, previous.b, beta, Status.STALLED, 0)


@dataclass(frozen=True)
class _Evaluation:
    scores: Floats  # [row, class]
    loss: float
    certificate: Certificate


def _evaluate(
    context: LinearFitContext, design: MatrixDesign, problem: CrammerSingerProblem, found: MulticlassSolution
) -> _Evaluation:
    scores, dual_w = design.X @ found.w.T + (found.b + found.w @ design.centre), found.beta.T @ design.X
    if problem.bias_squared < np.inf:
        dual_w += np.outer(found.beta.sum(axis=0), design.centre)
    spec = spec_for(context.spec(), found.status)
    certificate = certify_crammer_singer(problem, found.w, found.b, scores, found.beta, dual_w, spec)
    return _Evaluation(scores, float(problem.penalties @ problem.shortfalls(scores).max(axis=1)), certificate)


def _intercept_loss(
    context: LinearFitContext,
    design: MatrixDesign,
    problem: CrammerSingerProblem,
    found: MulticlassSolution,
    evaluation: _Evaluation,
) -> InterceptLoss | None:
    """The test that `intercept.py` describes, for the joint problem."""
    labels, penalties = problem.labels, problem.penalties
    if not (0 < problem.bias_squared < np.inf and evaluation.certificate.optimal):
        return None
    if not may_err_too_much(evaluation.scores.T, labels, penalties):
        return None
    free, totals = replace(problem, bias_squared=np.inf), np.bincount(labels, penalties)
    enough = least_excess_loss(min(totals.sum(), 2 * (totals.sum() - totals.max())), evaluation.certificate)
    before = _evaluate(context, design, free, replace(found, beta=balanced_classes(free, found.beta))).certificate
    if before.gap <= enough:
        return None
    silent = Reporter(context.monitor, is_silent=True)
    after = _evaluate(context, design, free, solve_crammer_singer(free, design, LOOSE_GOAL, silent, context.threads))
    gain = min(evaluation.loss - after.loss, before.primal - after.certificate.primal)
    is_worse = gain > enough and adds_mistakes(evaluation.scores.T, after.scores.T, labels, penalties)
    return InterceptLoss(evaluation.loss, after.loss) if is_worse else None
