"""The evidence that a fit is, or is not, the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .notebook import html_block, html_paragraphs, html_table


class Status(StrEnum):
    """How a fit ended, from best to worst. Each member equals its string, and prints as it.

    A solver returns OPTIMAL when it has met its goal. The certificate then decides whether that holds.
    """

    OPTIMAL = "optimal"
    STATIONARY = "stationary"
    NOT_OPTIMAL = "not_optimal"
    STALLED = "stalled"
    MAX_ITER = "max_iter"
    MAX_TIME = "max_time"
    CALLBACK = "callback"
    INFEASIBLE = "infeasible"

    __repr__ = str.__repr__

    @property
    def code(self) -> int:
        """Its place in `STATUSES`, which is how arrays hold it."""
        return STATUSES.index(self)

    @property
    def is_solved(self) -> bool:
        """Whether the KKT conditions hold."""
        return self in (Status.OPTIMAL, Status.STATIONARY)


STATUSES = tuple(Status)


class _LazyTuple:
    """A tuple that is built on first use, if it was given as a function. A model can have thousands of pairs."""

    def __get__(self, certificate: Any, owner: Any = None) -> Any:
        if certificate is None:
            return ()
        if callable(parts := vars(certificate)["_parts"]):
            parts = vars(certificate)["_parts"] = parts()
        return parts

    def __set__(self, certificate: Any, parts: Any) -> None:
        vars(certificate)["_parts"] = parts


@dataclass(frozen=True)
class Certificate:
    """How close a model is to the optimum of its problem.

    Attributes
    ----------
    status : str
        ``"optimal"``; ``"stationary"`` (the KKT conditions hold, but the kernel is indefinite); why the
        fit stopped early (``"max_iter"``, ``"max_time"``, ``"callback"``, ``"stalled"``); or, from
        `certify`, ``"not_optimal"`` or ``"infeasible"``.
    primal, dual : float
        The objectives. The optimum lies between them.
    kkt_violation : float
        The largest violation of the optimality conditions, in the units of the decision function.
    tol : float
        The tolerance that ``status`` was judged by.
    problem : str
        The problem that the certificate covers.
    classes : tuple or None
        The classes of a binary problem.
    approximation_error : float or None
        For a low-rank model, the share of the kernel matrix's trace that the approximation misses, from a sample.
    """

    status: Status
    primal: float
    dual: float
    kkt_violation: float
    tol: float
    problem: str
    classes: tuple[Any, ...] | None = None
    _parts: Any = field(default=(), repr=False)
    approximation_error: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_parts": self._parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, status=Status(state["status"]))  # the first release stored a plain string

    @property
    def optimal(self) -> bool:
        """Whether the model is the optimum, to within ``tol``."""
        return self.status == Status.OPTIMAL

    @property
    def gap(self) -> float:
        """The duality gap, ``primal - dual``."""
        return self.primal - self.dual

    @property
    def pairs(self) -> tuple["Certificate", ...]:
        """Each binary problem's own certificate, in the order of ``intercept_``."""
        return self._parts or (self,)

    def __str__(self) -> str:
        figures = (f"{name:15}{text}" for name, text in self._figures().items())
        return "\n  ".join([self._heading, *figures, *self._caveats()])

    def _repr_html_(self) -> str:
        figures = self._figures()
        lines = [("", "status", *figures), ("in all" if self._parts else "", self.status, *figures.values())]
        # The worst come first, since a long table is cut.
        parts = sorted(self._parts, key=lambda part: -part.status.code)
        lines += [(part._sides, part.status, *part._figures().values()) for part in parts]
        shown = lines if parts else [line[1:] for line in lines]
        return html_block(self._heading, html_table(shown), html_paragraphs(self._caveats()))

    @property
    def _heading(self) -> str:
        return f"{self.status}: {self.problem}" + (f", {len(self._parts)} binary problems" if self._parts else "")

    @property
    def _sides(self) -> str:
        names = ["the rest" if label is None else str(label) for label in self.classes or ()]
        return " against ".join(names)

    def _figures(self) -> dict[str, str]:
        return {
            "primal": f"{self.primal:.10g}",
            "dual": f"{self.dual:.10g}",
            "gap": f"{self.gap:.3g}",
            "KKT violation": f"{self.kkt_violation:.3g} (tol {self.tol:g})",
        }

    def _caveats(self) -> list[str]:
        if self.approximation_error is None:
            return []
        return [
            f"This covers the approximate problem, which misses about {self.approximation_error:.2%} of the kernel."
        ]


Certificate._parts = _LazyTuple()


def as_facts(certificate: Certificate) -> dict[str, Any]:
    """What `--json` shows of it."""
    names = ("status", "optimal", "primal", "dual", "gap", "kkt_violation", "tol", "problem", "approximation_error")
    return {name: getattr(certificate, name) for name in names}


def combine(parts: Sequence[Certificate]) -> Certificate:
    """Summed objectives, and the worst violation and status."""
    if len(parts) == 1:
        return parts[0]
    return Certificate(
        status=max((part.status for part in parts), key=STATUSES.index),
        primal=sum(part.primal for part in parts),
        dual=sum(part.dual for part in parts),
        kkt_violation=max(part.kkt_violation for part in parts),
        tol=parts[0].tol,
        problem=parts[0].problem,
        _parts=tuple(parts),
        approximation_error=parts[0].approximation_error,
    )


# Constraints may be missed by this share of the multipliers' size, for rounding.
FEASIBLE_WITHIN = 1e-10


@dataclass(frozen=True)
class CertificateSpec:
    """What is being certified, apart from the numbers."""

    problem: str
    tol: float
    is_indefinite: bool
    classes: tuple[Any, ...] | None = None
    # The status if the conditions are not met.
    otherwise: Status = Status.NOT_OPTIMAL
    # How far rounding may move the violation, or a linear model's gap, when it is computed again.
    rounding: float = 0.0
