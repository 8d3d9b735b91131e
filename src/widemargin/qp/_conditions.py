"""The four KKT conditions, one by one."""

from collections.abc import Iterable
from dataclasses import dataclass

from .._core.notebook import html_table
from .._core.text import table

NAMES = ("stationarity", "primal_feasibility", "dual_feasibility", "complementary_slackness")


@dataclass(frozen=True)
class Conditions:
    """The largest violation of each KKT condition.

    Attributes
    ----------
    stationarity, primal_feasibility, dual_feasibility, complementary_slackness : float
    failed : tuple of str
        The names of the conditions that are violated by more than the tolerance.
    """

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementary_slackness: float
    failed: tuple[str, ...]

    @classmethod
    def of(cls, violations: Iterable[float], holds: Iterable[bool]) -> "Conditions":
        """Both arguments are in the order of `NAMES`."""
        failed = tuple(name for name, is_met in zip(NAMES, holds, strict=True) if not is_met)
        return cls(**dict(zip(NAMES, violations, strict=True)), failed=failed)

    @property
    def satisfied(self) -> bool:
        """Whether all four hold. For a convex problem, that proves the optimum."""
        return not self.failed

    def __str__(self) -> str:
        return table(self._lines())

    def _repr_html_(self) -> str:
        return html_table(self._lines())

    def _lines(self) -> list[tuple[str, str, str]]:
        lines = [
            (name.replace("_", " "), f"{getattr(self, name):.2g}", "FAILS" if name in self.failed else "holds")
            for name in NAMES
        ]
        return [("KKT condition", "violation", ""), *lines]
