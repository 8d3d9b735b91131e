"""Gather what is known about a model, and set it out as one HTML page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np

from .. import __version__
from .._core.certificate import Status, as_facts
from .._inspection.families import has_l1_penalty, innermost, lacks_dual_point
from .._prepare import scoring
from .._prepare.bare import BareModel
from .._prepare.explanations import label_of
from .._prepare.goal import Goal
from .._prepare.model import PreparedModel
from ..kernels._choice import has_free_gamma
from . import figures
from .curves import curve_figures
from .influence import column_influence, row_classes, row_influence
from .text import clipped, quoted
from .tiles import score_tiles

_SHOWN_COLUMNS = 15
_SHOWN_CELLS = 40
_ROLES = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Free text", "ignored": "Set aside"}
_SPECIAL_COLUMNS = {"group": "Grouped by", "time": "Split in time by", "weight": "Weighted by"}
_SETTINGS = ("kernel", "C", "nu", "gamma", "degree", "epsilon", "rank", "penalty", "loss", "keep", "class_weight")


@dataclass(frozen=True)
class Sources:
    """What a report draws on besides the model.

    From the training file, `cells_at` gives a row as it stands, and `sample` holds some typed rows.
    """

    model_name: str
    assessment: scoring.Assessment | None
    scored_on: str
    cells_at: Callable[[int], dict[str, str]] | None = None
    sample: Any = None


def gather(model: PreparedModel, sources: Sources, top: int) -> dict[str, Any]:
    """The report's content, as JSON values."""
    estimator = innermost(model.estimator)
    places, shares = row_influence(estimator)
    rows: list[dict[str, Any]] = [
        {"row": int(model.rows[place]), "label": label_of(model, label), "share": share}
        for place, label, share in zip(
            places[:top], row_classes(estimator, places[:top]), shares[:top].tolist(), strict=True
        )
    ]
    if sources.cells_at:
        rows = [row | {"cells": sources.cells_at(row["row"])} for row in rows]
    return {
        "model": type(estimator).__name__,
        "task": model.task,
        "target": model.target.name,
        "scored_on": sources.scored_on,
        "assessment": sources.assessment,
        "threshold": model._goal.threshold,
        "certificate": _verdict(estimator).facts,
        "advice": model.advice,
        "tuning": _tuning(model),
        "voting_rows": len(places),
        "influential_rows": rows,
        "influential_columns": column_influence(model, sources.sample),
    }


def _tuning(model: PreparedModel) -> dict[str, Any] | None:
    if (search := model.tuning) is None:
        return None
    scores = np.asarray(search.cv_results_["mean_test_score"], float).tolist()
    points = [
        {name: float(search.cv_results_[f"param_{name}"][k]) for name in search.best_params_}
        | {"score": score if np.isfinite(score) else None}
        for k, score in enumerate(scores)
    ]
    return {
        "best": search.best_params_,
        "score": search.best_score_,
        "metric": search.scoring,
        "folds": search.folds,
        "rows": search.rows or None,
        "points": points,
    }


def render(model: PreparedModel, sources: Sources, content: dict[str, Any]) -> str:
    estimator, rows = innermost(model.estimator), content["influential_rows"]
    names = list(dict.fromkeys(name for row in rows for name in row.get("cells", ())))
    names.sort(key=lambda name: name != model.target.name)
    return _template().render(
        title=_title(model, sources),
        summary=_summary(model),
        scores=sources.assessment,
        tiles=sources.assessment and score_tiles(sources.assessment, model._goal),
        curves=sources.assessment and curve_figures(sources.assessment),
        is_of_trial=sources.assessment is model.assessment and model.assessed_on == "held-out rows",
        goal=model._goal,
        demand=_demand(model._goal),
        scored_on=sources.scored_on,
        why_no_score=model.assessed_on,
        verdict=_verdict(estimator),
        advice=content["advice"],
        is_bare=isinstance(model, BareModel),
        tuning=content["tuning"],
        columns=content["influential_columns"][:_SHOWN_COLUMNS],
        other_columns=content["influential_columns"][_SHOWN_COLUMNS:],
        is_linear=estimator._decision.is_linear,
        rows=rows,
        voters=content["voting_rows"],
        why_no_rows=_why_no_rows(estimator),
        header=[(name, _is_text(name, rows)) for name in names[:_SHOWN_CELLS]],
        hidden_columns=len(names[_SHOWN_CELLS:]),
        about=_about(model, sources),
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=scoring.number, percent=scoring.percent, clipped=clipped, quoted=quoted)
    environment.globals.update(figures=figures, scoring=scoring, version=__version__)
    return environment.get_template("page.html")


def _demand(goal: Goal) -> str:
    demands = {"recall": goal.min_recall, "precision": goal.min_precision}
    return " and ".join(
        f"a {name} of at least {100 * share:g}%" for name, share in demands.items() if share is not None
    )


def _why_no_rows(estimator: Any) -> str:
    if has_l1_penalty(estimator):
        return "With the L1 penalty, the model is no sum of training rows, so only its columns can be ranked."
    if lacks_dual_point(estimator):
        return "This model was trained on a cluster, and the rows' votes stayed there."
    return "No training row has a vote, so the model gives every row the same answer."


def _is_text(name: str, rows: list[dict[str, Any]]) -> bool:
    return sum(row["cells"].get(name, "").strip()[:1].isalpha() for row in rows) > len(rows) / 2


def _title(model: PreparedModel, sources: Sources) -> str:
    if model.task == "one-class":
        return f"Finding unusual rows in {clipped(model.source)}" if model.source else "Finding unusual rows"
    return f"Predicting {clipped(model.target.name)}" if model.target.name else clipped(sources.model_name)


def _summary(model: PreparedModel) -> str:
    purpose = {
        "classification": f"sorts rows into {len(model.target.labels):,} classes",
        "regression": "predicts a number for each row",
        "one-class": "flags rows that are unlike those it learnt from",
    }[model.task]
    origin = f" It learnt from {len(model.rows):,} rows of {clipped(model.source)}." if model.source else ""
    return f"This model {purpose}.{origin}"


def _about(model: PreparedModel, sources: Sources) -> list[tuple[str, str]]:
    estimator = innermost(model.estimator)
    settings = {name: value for name in _SETTINGS if (value := getattr(estimator, name, None)) is not None}
    kernel = settings.get("kernel")
    unused = {"degree": kernel != "poly", "gamma": not has_free_gamma(kernel)}
    shown = (
        f"{name} = {scoring.number(value, 3) if isinstance(value, float) else clipped(value)}"
        for name, value in settings.items()
        if not unused.get(name)
    )
    lines = [("Model file", clipped(sources.model_name)), ("Method", f"{type(estimator).__name__}: {', '.join(shown)}")]
    for role, heading in _ROLES.items():
        if names := [clipped(name, 60) for name, its_role in model.roles.items() if its_role == role]:
            more = f" and {len(names) - _SHOWN_CELLS:,} more" if len(names) > _SHOWN_CELLS else ""
            lines.append((heading, ", ".join(names[:_SHOWN_CELLS]) + more))
    return lines + [(_SPECIAL_COLUMNS[flag], clipped(name, 60)) for flag, name in model._goal.columns.items()]


_STOPS = {
    Status.MAX_ITER: "It ran out of iterations",
    Status.MAX_TIME: "It ran out of time",
    Status.CALLBACK: "It was told to stop",
    Status.STALLED: "It stalled, because the computer's arithmetic is too coarse for this problem",
}


@dataclass(frozen=True)
class Verdict:
    """Whether training finished, in plain words: an SVM's certificate, or a perceptron's record."""

    is_good: bool
    answer: str
    meaning: str
    figures: list[tuple[str, str]]
    facts: dict[str, Any]


def _verdict(estimator: Any) -> Verdict:
    return _certified(estimator.certificate_) if hasattr(estimator, "certificate_") else _perceptron(estimator)


def _certified(certificate: Any) -> Verdict:
    if certificate.optimal:
        answer = "Yes: certified optimal."
        meaning = (
            "No other model with these settings meets the training objective better, to within the tolerance. "
            "That is a proof about the fit, and no promise about new rows."
        )
    elif certificate.status == Status.STATIONARY:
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
    if certificate.status == Status.STATIONARY:  # the dual is then no bound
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
