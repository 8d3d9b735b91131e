"""Train many small pairs of classes as one *stack*: a problem whose groups are the pairs, and share no kernel values.

Only the solving is done pair by pair. Stating and certifying them all together spares most of their Python.
"""

from dataclasses import replace

import numpy as np

from .._arrays import EPSILON, spans
from .._certificates.kernel import Claim, judge_groups, rounding_noise, widest_passing_gap
from .._solvers.at_once import MOST_AT_ONCE, may_solve_at_once, solve_at_once
from .._solvers.watch import Reporter
from .._threads import Team
from ..kernels._choice import is_builtin, is_indefinite
from .job import Fit, Job
from .one_vs_one import Formulation, Labelled, Pair

_PAIRS_PER_STACK = 256
_ONE_GROUP = np.zeros(MOST_AT_ONCE, np.intp)


def train_small_pairs(job: Job, data: Labelled, formulate: Formulation) -> dict[Pair, Fit]:
    """The pairs that one run of SMO solves. `formulate` must treat each row by itself, in one group."""
    small = [pair for pair, size in zip(data.pairs, data.pair_sizes, strict=True) if size <= MOST_AT_ONCE]
    fits: dict[Pair, Fit] = {}
    for part in spans(len(small), _PAIRS_PER_STACK):
        if job.solver != "qp" and is_builtin(job.kernel) and may_solve_at_once(job.gram, job.watch):
            with np.errstate(over="ignore", invalid="ignore"):
                fits |= _train_stack(job, data, formulate, small[part])
    return fits


def _train_stack(job: Job, data: Labelled, formulate: Formulation, pairs: list[Pair]) -> dict[Pair, Fit]:
    rows, signs, bounds = data.stack(pairs)
    stack = replace(formulate(rows, signs, data.weights[rows]), group_bounds=bounds)
    if not stack.is_boxed:
        return {}
    beta, scores, tol = stack.start.copy(), np.zeros(len(rows)), job.settings.tol

    def solve(part: slice, team: Team) -> int:
        if job.watch.reason_to_stop():
            return 0
        group = _ONE_GROUP[: part.stop - part.start]
        scores[part], steps, _ = solve_at_once(stack, part, group, beta, job.gram, job.settings, team)
        return steps

    steps = job.map(solve, stack.groups, np.diff(bounds).tolist())
    offsets = stack.offsets(beta, stack.residuals(scores))
    is_concave = is_indefinite(job.kernel)
    claims = [Claim(job.description, tol, is_concave, data.names(*pair)) for pair in pairs]
    certificates = judge_groups(stack, beta, scores, offsets, claims)
    # The whole stack's noise is more than any pair's.
    widest = widest_passing_gap(rounding_noise(beta, job.gram.lengths[rows], EPSILON), tol)
    support = beta.nonzero()[0]
    cuts, rows, beta = support.searchsorted(bounds).tolist(), rows[support], beta[support]
    fits = {}
    for k, (pair, found) in enumerate(zip(pairs, certificates, strict=True)):
        if found.status in ("optimal", "stationary") and found.kkt_violation <= widest:
            own = slice(cuts[k], cuts[k + 1])
            fits[pair] = Fit(rows[own], beta[own], float(offsets[k]), steps[k], found)
            _report(job, fits[pair])
    return fits


def _report(job: Job, fit: Fit) -> None:
    found = fit.certificate
    Reporter(job.watch, found.classes).report(fit.steps, found.kkt_violation, lambda: (found.primal, found.dual))
