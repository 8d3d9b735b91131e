"""Whether training finished, in plain words: an SVM's certificate, or a perceptron's record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.certificate import as_facts

_STOPS = {
    "max_iter": "It ran out of iterations",
    "max_time": "It ran out of time",
    "callback": "It was told to stop",
    "stalled": "It stalled, because the computer's arithmetic is too coarse for this problem",
}


@dataclass(frozen=True)
class Verdict:
    is_good: bool
    answer: str
    meaning: str
    figures: list[tuple[str, str]]
    facts: dict[str, Any]


def judge(estimator: Any) -> Verdict:
    return _certified(estimator.certificate_) if hasattr(estimator, "certificate_") else _perceptron(estimator)


def _certified(certificate: Any) -> Verdict:
    if certificate.optimal:
        answer = "Yes: certified optimal."
        meaning = (
            "No other model with these settings meets the training objective better, to within the tolerance. "
            "That is a proof about the fit, and no promise about new rows."
        )
    elif certificate.status == "stationary":
        answer = "Yes, but without a proof."
        meaning = "No small change improves the model, but with this kernel a better one may lie elsewhere."
    else:
        answer = "No: the model is not certified optimal."
        meaning = (
            f"{_STOPS.get(certificate.status, 'It did not reach the optimum')}. The model can be used, but a "
            "finished one may predict differently."
        )
    scope = f", in {len(certificate.pairs):,} parts" if len(certificate.pairs) > 1 else ""
    figures = [
        ("Certificate", f"{certificate.status}: {certificate.problem}{scope}"),
        ("Objective", f"{certificate.primal:,.8g} reached (primal); none can go below {certificate.dual:,.8g} (dual)"),
        ("Gap", f"{certificate.gap:.3g}"),
        ("KKT violation", f"{certificate.kkt_violation:.3g}"),
        ("Tolerance", f"{certificate.tol:g}"),
    ]
    if certificate.status == "stationary":  # the dual is then no bound
        figures[1] = ("Objective", f"{certificate.primal:,.8g} (primal), {certificate.dual:,.8g} (dual)")
    if certificate.approximation_error is not None:
        meaning += " It covers an approximation of the kernel, which a higher rank brings closer."
        figures.append(("Kernel missed", f"about {certificate.approximation_error:.2%}"))
    return Verdict(certificate.optimal, answer, meaning, figures, as_facts(certificate))


def _perceptron(estimator: Any) -> Verdict:
    mistakes, converged = np.atleast_2d(estimator.mistakes_).sum(axis=0), bool(estimator.converged_)
    answer, meaning = (
        ("Yes.", "Its last pass over the training rows made no mistake.")
        if converged
        else ("No: it ran out of passes.", "It was still making mistakes, as it always will where classes overlap.")
    )
    facts = {"converged": converged, "passes": len(mistakes), "updates": int(estimator.n_updates_)}
    figures = [
        ("Passes", f"{len(mistakes):,}"),
        ("Updates", f"{facts['updates']:,}"),
        ("Mistakes", f"{mistakes[0]:,} in the first pass, {mistakes[-1]:,} in the last"),
    ]
    return Verdict(
        converged, answer, f"{meaning} A perceptron seeks no optimum, so it has no certificate.", figures, facts
    )
