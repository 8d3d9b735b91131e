"""Train a classifier as one binary problem per pair of classes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices, spans
from .._core.certificate import CertificateSpec, Status
from .._core.labels import ClassLabels, Pair
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._models.pairs import DualCoefficients, first_class_sign
from ..kernels._choice import is_indefinite
from .certificate import compute_group_certificates, rounding_noise, summing_noise, widest_passing_gap
from .fit import BinaryFit, FitContext
from .problems import DualProblem
from .solver import MOST_AT_ONCE, may_solve_at_once, solve_at_once

# From rows, their signs and their weights.
Formulation = Callable[[Indices, Floats, Floats], DualProblem]


def train_pairs(
    context: FitContext,
    data: ClassLabels,
    formulate: Formulation,
    previous: DualCoefficients | None,
    solved: dict[Pair, BinaryFit],
) -> list[BinaryFit]:
    """Every pair's fit, training those that are not yet `solved`."""

    def train(pair: Pair, threads: ThreadGroup) -> BinaryFit:
        rows, signs = data.pair(*pair)
        guess = None if previous is None else previous.guess(*pair, rows, len(data.labels))
        return context.solve(formulate(rows, signs, data.weights[rows]), threads, guess, data.names(*pair))

    sizes = {pair: size for pair, size in zip(data.pairs, data.pair_sizes, strict=True) if pair not in solved}
    if sizes:
        solved = solved | dict(zip(sizes, context.map(train, list(sizes), list(sizes.values())), strict=True))
    return [solved[pair] for pair in data.pairs]


def assemble(data: ClassLabels, fits: list[BinaryFit]) -> tuple[DualCoefficients, Floats]:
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
    return DualCoefficients(support, coef, bounds), sign * np.array([fit.intercept for fit in fits])


# Train many small pairs of classes as one *stack*: a problem whose groups are the pairs, and share no kernel values.
#
# Only the solving is done pair by pair. Stating and certifying them all together spares most of their Python.


# A stack is bounded in pairs, and in multiply-adds so that a progress bar hears of it soon.
_PAIRS_PER_STACK, _WORK_PER_STACK = 256, 2e9
_ONE_GROUP = np.zeros(MOST_AT_ONCE, np.intp)


def train_small_pairs(context: FitContext, data: ClassLabels, formulate: Formulation) -> dict[Pair, BinaryFit]:
    """The fits of the pairs that suit a stack. `formulate` must treat each row by itself, in one group."""
    sizes = {pair: size for pair, size in zip(data.pairs, data.pair_sizes, strict=True) if size <= MOST_AT_ONCE}
    if not (sizes and context.may_stack_pairs and may_solve_at_once(context.gram, context.monitor)):
        return {}
    small, fits = list(sizes), dict[Pair, BinaryFit]()
    count = min(_PAIRS_PER_STACK, int(_WORK_PER_STACK / max(sizes.values()) ** 2 / context.gram.cost))
    for part in spans(len(small), max(count, 4 * context.threads.size)):
        with np.errstate(over="ignore", invalid="ignore"):
            fits |= _train_stack(context, data, formulate, small[part])
    return fits


def _train_stack(
    context: FitContext, data: ClassLabels, formulate: Formulation, pairs: list[Pair]
) -> dict[Pair, BinaryFit]:
    rows, signs, bounds = data.stack(pairs)
    stack = replace(formulate(rows, signs, data.weights[rows]), group_bounds=bounds)
    if not stack.is_boxed:
        return {}
    beta, scores, sizes = stack.start.copy(), np.zeros(len(rows)), np.diff(bounds)
    tol, most_steps = context.settings.tol, context.settings.max_iter

    def begin(part: slice, threads: ThreadGroup) -> int:
        if context.monitor.reason_to_stop():
            return 0
        group = _ONE_GROUP[: part.stop - part.start]
        scores[part], steps, _ = solve_at_once(stack, part, group, beta, context.gram, context.settings, threads)
        return steps

    def go_on(k: int, threads: ThreadGroup) -> BinaryFit:
        part, left = stack.groups[k], most_steps if most_steps < 0 else most_steps - steps[k]
        problem = formulate(rows[part], signs[part], data.weights[rows[part]])
        later = replace(context, settings=replace(context.settings, max_iter=left))
        fit = later.solve(problem, threads, beta[part], specs[k].classes)
        return replace(fit, steps=steps[k] + fit.steps)

    steps = context.map(begin, stack.groups, sizes.tolist())
    offsets, is_concave = stack.offsets(beta, stack.residuals(scores)), is_indefinite(context.kernel)
    stop = context.monitor.reason_to_stop() or Status.NOT_OPTIMAL
    specs = [
        CertificateSpec(
            context.description, tol, is_concave, data.names(*pair), Status.MAX_ITER if taken == most_steps else stop
        )
        for pair, taken in zip(pairs, steps, strict=True)
    ]
    lengths, starts = context.gram.lengths[rows], bounds[:-1]
    noises = rounding_noise(beta * context.gram.roundings[rows], lengths, EPSILON, starts)
    noises = (noises + summing_noise(beta, lengths, starts)).tolist()
    support = beta.nonzero()[0]
    cuts, fits = support.searchsorted(bounds).tolist(), {}
    for k, found in enumerate(compute_group_certificates(stack, beta, scores, offsets, specs)):
        passes = found.kkt_violation <= widest_passing_gap(noises[k], tol) and found.status != Status.INFEASIBLE
        if passes or (found.status in (Status.MAX_ITER, Status.MAX_TIME) and math.isfinite(found.gap)):
            own = support[cuts[k] : cuts[k + 1]]
            fits[k] = BinaryFit(rows[own], beta[own], float(offsets[k]), steps[k], found)
            Reporter(context.monitor, found.classes).draw(steps[k], found.kkt_violation)
    if unfinished := [k for k in range(len(pairs)) if k not in fits]:
        fits |= zip(unfinished, context.map(go_on, unfinished, sizes[unfinished].tolist()), strict=True)
    return {pair: fits[k] for k, pair in enumerate(pairs)}
