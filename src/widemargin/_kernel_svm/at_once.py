"""Try one run of SMO on a whole small problem. That is usually enough, and spares the Python of a descent."""

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.monitor import Watch
from .._core.threads import Team, out_of_turn
from .._gram.base import Gram
from .._gram.linear import LinearGram
from .problems import DualProblem
from .solution import Settings
from .subproblem import Block

MOST_AT_ONCE = 768
# The share of tol to aim at, which leaves room for rounding.
_AIM = 0.9996


def may_solve_at_once(gram: Gram, watch: Watch) -> bool:
    """A callback wants to see the stages, and a user's kernel may be too dear to compute twice."""
    return (gram.is_compiled or isinstance(gram, LinearGram)) and not watch.has_callback


def solve_at_once(
    problem: DualProblem, part: slice, group: Indices, beta: Floats, gram: Gram, settings: Settings, team: Team
) -> tuple[Floats, int, bool]:
    """Move beta[part], whose `group`s count from 0. Return its scores, the steps, and whether K seemed indefinite."""
    beta, residual = beta[part], problem.target[part]
    kernel = gram.block(problem.rows[problem.position[part]], team)
    values = kernel[:, : len(beta)]
    if np.count_nonzero(beta):
        residual = residual - np.einsum("j,ji->i", beta, values)
    block = Block(kernel, residual, beta, problem.lower[part], problem.upper[part], group, int(group[-1]) + 1)
    budget = block.smo_budget()
    found = block.smo(_AIM * settings.tol, settings.max_iter if 0 <= settings.max_iter < budget else budget)
    return out_of_turn(np.einsum, "j,ji->i", beta, values), *found
