"""Train Crammer and Singer's classifier: all the classes in one problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Floats, Indices, Matrix
from ..._core.certificate import Certificate, CertificateSpec, Status
from ..._core.labels import ClassLabels
from ..._core.monitor import Reporter
from ..._core.threads import one_blas_thread
from ..._gram.design import MatrixDesign
from ..._gram.layout import arrange
from ..fit import LinearFit, LinearFitContext, Planes, train_decisions
from ..intercept import ROUGHLY, Harm, adds_mistakes, least_harm, may_err_too_much
from ..problem import Objective, one_against_rest
from ..solver import spec_for
from .problem import CrammerSingerProblem, balanced_classes, judge_crammer_singer
from .solver import MulticlassSolution, solve_crammer_singer


class _HalvingReporter(Reporter):
    def report(self, steps: int, violation: float, objectives: Callable[[], tuple[float, float]]) -> None:
        def halved() -> tuple[float, float]:
            primal, dual = objectives()
            return primal / 2, dual / 2

        super().report(steps, violation, halved)


def train_jointly(
    context: LinearFitContext, C: float, reach: float, X: Matrix, data: ClassLabels, previous: Planes | None
) -> LinearFit:
    if len(data.classes) == 2:
        # The difference of the two planes is the hinge-loss model at twice the price, and has twice the objective.
        tasks = one_against_rest(Objective(2 * C, "linear", reach), data.classes, np.ones(2))
        fit = train_decisions(
            replace(context, reporter=_HalvingReporter), tasks, X, data.labels, data.weights, previous
        )
        doubled = fit.certificate
        return replace(fit, certificate=replace(doubled, primal=doubled.primal / 2, dual=doubled.dual / 2))
    rows = np.flatnonzero(data.weights)
    design = MatrixDesign(arrange(X if len(rows) == X.shape[0] else X[rows]))
    problem = CrammerSingerProblem(data.labels[rows], len(data.classes), C * data.weights[rows], reach)
    with one_blas_thread(), np.errstate(all="ignore"):
        guess = None if previous is None else _guess(problem, previous, rows)
        found = solve_crammer_singer(problem, design, context.goal, Reporter(context.monitor), context.threads, guess)
        judged = _judge(context, design, problem, found)
        harm = _intercept_harm(context, design, problem, found, judged)
    beta = np.zeros((len(data.classes), X.shape[0]))
    beta[:, rows] = found.beta.T
    return LinearFit(Planes(found.w, found.b, beta), found.steps, judged.certificate, harm)


def _guess(problem: CrammerSingerProblem, previous: Planes, rows: Indices) -> MulticlassSolution:
    """The labels may have changed, so each row's own coefficient is made anew from its others."""
    beta = np.minimum(np.ascontiguousarray(previous.beta[:, rows].T), 0.0)
    beta[problem.own] = 0.0
    beta[problem.own] = -beta.sum(axis=1)
    return MulticlassSolution(previous.w, previous.b, beta, Status.STALLED, 0)


@dataclass(frozen=True)
class _Judged:
    scores: Floats  # [row, class]
    loss: float
    certificate: Certificate


def _judge(
    context: LinearFitContext, design: MatrixDesign, problem: CrammerSingerProblem, found: MulticlassSolution
) -> _Judged:
    scores, pull = design.X @ found.w.T + (found.b + found.w @ design.centre), found.beta.T @ design.X
    if problem.reach < np.inf:
        pull += np.outer(found.beta.sum(axis=0), design.centre)
    spec = spec_for(CertificateSpec(context.description, context.goal.gap, False), found.status)
    certificate = judge_crammer_singer(problem, found.w, found.b, scores, found.beta, pull, spec)
    return _Judged(scores, float(problem.penalties @ problem.shortfalls(scores).max(axis=1)), certificate)


def _intercept_harm(
    context: LinearFitContext,
    design: MatrixDesign,
    problem: CrammerSingerProblem,
    found: MulticlassSolution,
    judged: _Judged,
) -> Harm | None:
    """The test that `intercept` describes, for the joint problem."""
    labels, penalties = problem.labels, problem.penalties
    if not (0 < problem.reach < np.inf and judged.certificate.optimal):
        return None
    if not may_err_too_much(judged.scores.T, labels, penalties):
        return None
    free, totals = replace(problem, reach=np.inf), np.bincount(labels, penalties)
    enough = least_harm(min(totals.sum(), 2 * (totals.sum() - totals.max())), judged.certificate)
    before = _judge(context, design, free, replace(found, beta=balanced_classes(free, found.beta))).certificate
    if before.gap <= enough:
        return None
    rival = solve_crammer_singer(free, design, ROUGHLY, Reporter(context.monitor, is_silent=True), context.threads)
    after = _judge(context, design, free, rival)
    gain = min(judged.loss - after.loss, before.primal - after.certificate.primal)
    is_spoilt = gain > enough and adds_mistakes(judged.scores.T, after.scores.T, labels, penalties)
    return Harm(judged.loss, after.loss) if is_spoilt else None
