"""Convex quadratic programs: minimise ``x'Px/2 + q'x`` subject to ``Gx <= h`` and ``Ax = b``.

Multipliers have the signs of ``L = f(x) + ineq'(Gx - h) + eq'(Ax - b)``.
"""

from ._solve import check, solve

__all__ = ["check", "solve"]
