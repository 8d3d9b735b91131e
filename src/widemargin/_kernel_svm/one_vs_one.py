"""Train a classifier as one binary problem per pair of classes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices, spans
from .._core.certificate import Claim
from .._core.labels import Labelled, Pair
from .._core.monitor import Reporter
from .._core.threads import Team
from .._gram.linear import LinearGram
from .._models.pairs import Terms, first_class_sign
from ..kernels._choice import is_builtin, is_indefinite
from .certificate import judge_groups, rounding_noise, summing_noise, widest_passing_gap
from .fit import Fit, Job
from .problems import DualProblem
from .solver import MOST_AT_ONCE, may_solve_at_once, solve_at_once

# From rows, their signs and their weights.
Formulation = Callable[[Indices, Floats, Floats], DualProblem]


def train_pairs(
    job: Job, data: Labelled, formulate: Formulation, previous: Terms | None, solved: dict[Pair, Fit]
) -> list[Fit]:
    """Every pair's fit, training those that are not yet `solved`."""

    def train(pair: Pair, team: Team) -> Fit:
        rows, signs = data.pair(*pair)
        guess = None if previous is None else previous.guess(*pair, rows, len(data.labels))
        return job.solve(formulate(rows, signs, data.weights[rows]), team, guess, data.names(*pair))

    sizes = {pair: size for pair, size in zip(data.pairs, data.pair_sizes, strict=True) if pair not in solved}
    if sizes:
        solved = solved | dict(zip(sizes, job.map(train, list(sizes), list(sizes.values())), strict=True))
    return [solved[pair] for pair in data.pairs]


def assemble(data: Labelled, fits: list[Fit]) -> tuple[Terms, Floats]:
    """The pairs' coefficients and intercepts as one model."""
    count, sign = len(data.classes), first_class_sign(len(data.classes))
    support = np.unique(np.concatenate([fit.rows for fit in fits]))
    support = support[np.argsort(data.labels[support], kind="stable")]
    place = np.empty(len(data.labels), np.intp)
    place[support] = np.arange(len(support))
    coef = np.zeros((count - 1, len(support)))
    for (i, j), fit in zip(data.pairs, fits, strict=True):
        coef[np.where(data.labels[fit.rows] == i, j - 1, i), place[fit.rows]] = sign * fit.coef
    bounds = data.labels[support].searchsorted(np.arange(count + 1))
    return Terms(support, coef, bounds), sign * np.array([fit.intercept for fit in fits])


# Train many small pairs of classes as one *stack*: a problem whose groups are the pairs, and share no kernel values.
#
# Only the solving is done pair by pair. Stating and certifying them all together spares most of their Python.


# A stack is bounded in pairs, and in multiply-adds so that a progress bar hears of it soon.
_PAIRS_PER_STACK, _WORK_PER_STACK = 256, 2e9
_ONE_GROUP = np.zeros(MOST_AT_ONCE, np.intp)


def train_small_pairs(job: Job, data: Labelled, formulate: Formulation) -> dict[Pair, Fit]:
    """The fits of the pairs that suit a stack. `formulate` must treat each row by itself, in one group."""
    sizes = {pair: size for pair, size in zip(data.pairs, data.pair_sizes, strict=True) if size <= MOST_AT_ONCE}
    if not sizes or job.solver == "qp" or not (is_builtin(job.kernel) and may_solve_at_once(job.gram, job.watch)):
        return {}
    # A centred pair's intercept needs a check of its own, and SMO must not use up the steps that Newton's method needs.
    if isinstance(job.gram, LinearGram) and (job.gram.design.centre.any() or job.settings.max_iter >= 0):
        return {}
    small, fits = list(sizes), dict[Pair, Fit]()
    count = min(_PAIRS_PER_STACK, int(_WORK_PER_STACK / max(sizes.values()) ** 2 / job.gram.cost))
    for part in spans(len(small), max(count, 4 * job.team.size)):
        with np.errstate(over="ignore", invalid="ignore"):
            fits |= _train_stack(job, data, formulate, small[part])
    return fits


def _train_stack(job: Job, data: Labelled, formulate: Formulation, pairs: list[Pair]) -> dict[Pair, Fit]:
    rows, signs, bounds = data.stack(pairs)
    stack = replace(formulate(rows, signs, data.weights[rows]), group_bounds=bounds)
    if not stack.is_boxed:
        return {}
    beta, scores, sizes = stack.start.copy(), np.zeros(len(rows)), np.diff(bounds)
    tol, most_steps = job.settings.tol, job.settings.max_iter

    def begin(part: slice, team: Team) -> int:
        if job.watch.reason_to_stop():
            return 0
        group = _ONE_GROUP[: part.stop - part.start]
        scores[part], steps, _ = solve_at_once(stack, part, group, beta, job.gram, job.settings, team)
        return steps

    def go_on(k: int, team: Team) -> Fit:
        part, left = stack.groups[k], most_steps if most_steps < 0 else most_steps - steps[k]
        problem = formulate(rows[part], signs[part], data.weights[rows[part]])
        later = replace(job, settings=replace(job.settings, max_iter=left))
        fit = later.solve(problem, team, beta[part], claims[k].classes)
        return replace(fit, steps=steps[k] + fit.steps)

    steps = job.map(begin, stack.groups, sizes.tolist())
    offsets, is_concave = stack.offsets(beta, stack.residuals(scores)), is_indefinite(job.kernel)
    stop = job.watch.reason_to_stop() or "not_optimal"
    claims = [
        Claim(job.description, tol, is_concave, data.names(*pair), "max_iter" if taken == most_steps else stop)
        for pair, taken in zip(pairs, steps, strict=True)
    ]
    lengths, starts = job.gram.lengths[rows], bounds[:-1]
    noises = rounding_noise(beta * job.gram.roundings[rows], lengths, EPSILON, starts)
    noises = (noises + summing_noise(beta, lengths, starts)).tolist()
    support = beta.nonzero()[0]
    cuts, fits = support.searchsorted(bounds).tolist(), {}
    for k, found in enumerate(judge_groups(stack, beta, scores, offsets, claims)):
        passes = found.kkt_violation <= widest_passing_gap(noises[k], tol) and found.status != "infeasible"
        if passes or (found.status in ("max_iter", "max_time") and math.isfinite(found.gap)):
            own = support[cuts[k] : cuts[k + 1]]
            fits[k] = Fit(rows[own], beta[own], float(offsets[k]), steps[k], found)
            Reporter(job.watch, found.classes).draw(steps[k], found.kkt_violation)
    if unfinished := [k for k in range(len(pairs)) if k not in fits]:
        fits |= zip(unfinished, job.map(go_on, unfinished, sizes[unfinished].tolist()), strict=True)
    return {pair: fits[k] for k, pair in enumerate(pairs)}
