"""What `train` prints: its decisions, how to override them, the score and the certificate."""

import textwrap
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from .._core.certificate import as_facts
from .._core.text import printable
from .._prepare.goal import Goal
from .._prepare.model import PreparedModel
from .._prepare.scoring import describe, number, percent, without_curves
from .._tables.options import kind_of_note
from .training_data import TrainingTable

_MOST_LISTED = 40
_SHOWN_PARAMETERS = ("kernel", "C", "nu", "gamma", "epsilon", "rank", "keep")
_FEWEST_FOR_A_FIRM_SCORE = 30


def summarise(model: PreparedModel, data: TrainingTable, output: str, was_refitted: bool) -> tuple[dict[str, Any], str]:
    """The facts for `--json`, and the text."""
    certificate, assessment = model.certificate_, model.assessment
    columns = [
        {"name": name, "role": guess.choice, "reason": guess.reason, "missing": data.missing[name]}
        for name, guess in data.guesses.items()
    ]
    facts = {
        "model": output,
        "task": model.task,
        "task_reason": data.task_reason,
        "target": model.target.name,
        "classes": model.target.labels if model.task == "classification" else None,
        "rows": len(model.rows),
        "rows_without_target": data.rows_read - len(model.rows),
        "columns": columns,
        "features": len(model.feature_names),
        "estimator": type(model.estimator).__name__,
        "parameters": model.estimator.get_params(),
        "tuning": model.tuning and {name.rstrip("_"): value for name, value in asdict(model.tuning).items()},
        "metric": assessment and assessment["metric"],
        "score": assessment and assessment["score"],
        **{name: value for name, value in asdict(model._goal).items() if name != "metric"},
        "scored_on": model.assessed_on,
        "assessment": assessment and without_curves(assessment),
        "certificate": certificate and as_facts(certificate),
        "converged": bool(np.all(model.estimator.converged_)) if certificate is None else certificate.optimal,
        "advice": model.advice,
        "notes": data.notes,
    }
    sections = [
        [_about_task(model, data), *(_wrapped(printable(note)) for note in data.notes if kind_of_note(note) == "note")],
        _about_columns(columns) if columns else [_about_features(model)],
        _about_model(model),
        _about_score(model, was_refitted),
        _about_threshold(model._goal),
        [_about_passes(model.estimator) if certificate is None else f"Certificate: {certificate}"],
        ["Advice", *map(_wrapped, model.advice)] if model.advice else [],
        [f"Saved {printable(output)}"],
    ]
    return facts, "\n\n".join("\n".join(lines) for lines in sections if lines)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)


def _about_task(model: PreparedModel, data: TrainingTable) -> str:
    if model.task == "one-class":
        return f"Task: one-class (finding outliers), from {len(model.rows):,} rows"
    classes = f" into {len(model.target.labels)} classes" if model.task == "classification" else ""
    heading = f"Task: {model.task} of '{printable(model.target.name)}'{classes}, from {len(model.rows):,} rows"
    if data.task_reason == "as asked":
        return heading
    other = "regression" if model.task == "classification" else "classification"
    return f"{heading}\n  Chosen because {data.task_reason}. To override: --task {other}"


def _about_columns(columns: list[dict[str, Any]]) -> list[str]:
    listed, rest = columns, []
    if len(columns) > _MOST_LISTED:
        # The plain numbers are the ones that need no second look.
        ranked = sorted(columns, key=lambda column: column["role"] == "number")
        listed, rest = ranked[: _MOST_LISTED // 2], ranked[_MOST_LISTED // 2 :]
    names = [printable(column["name"]) for column in listed]
    lines, width = ["Columns"], min(40, max(map(len, names)))
    for name, column in zip(names, listed, strict=True):
        missing = f"{column['missing']:,} missing" if column["missing"] and column["role"] != "ignored" else ""
        remarks = "; ".join(filter(None, [column["reason"], missing]))
        lines.append(f"  {name:{width}}  {column['role']:8}  {remarks}".rstrip())
    if rest:
        counts = ", ".join(f"{role}: {count:,}" for role, count in Counter(each["role"] for each in rest).items())
        lines.append(f"  and {len(rest):,} more ({counts}), which --json lists")
    return [*lines, "  To override: --number, --category, --date, --text or --ignore COLUMN"]


def _about_features(model: PreparedModel) -> str:
    if model.preparation.ranges is not None:
        return f"Features: {len(model.feature_names):,}, scaled to [0, 1]"
    is_sparse = getattr(model.preparation, "centres", None) is None
    return f"Features: {len(model.feature_names):,}, " + ("kept sparse, within [-1, 1]" if is_sparse else "scaled")


def _about_model(model: PreparedModel) -> list[str]:
    parameters, defaults = model.estimator.get_params(), type(model.estimator)().get_params()
    changed = [name for name in parameters if parameters[name] != defaults[name] and name != "random_state"]
    names = dict.fromkeys([*(name for name in _SHOWN_PARAMETERS if name in parameters), *changed])
    settings = ", ".join(
        f"{name}={parameters[name]:.4g}" if isinstance(parameters[name], float) else f"{name}={parameters[name]}"
        for name in names
    )
    lines = [f"Model: {type(model.estimator).__name__}({printable(settings)}) on {len(model.feature_names):,} features"]
    if (chosen := getattr(model.estimator, "best_estimator_", None)) is not None:
        found = [f"{name}={getattr(chosen, name):.3g}" for name in ("C", "epsilon") if getattr(chosen, name, 0)]
        lines.append(_wrapped(f"It chose {', '.join(found)} and the kernel {model.estimator.kernel_}"))
    if tuning := model.tuning:
        name, best = tuning.scoring.replace("_", " "), tuning.best_score_
        score = f"{name.removeprefix('neg ')} {number(-best)}" if name.startswith("neg ") else f"{name} {best:.4f}"
        lines.append(
            f"  The best of {len(tuning.cv_results_['mean_test_score'])} settings in {tuning.folds}-fold "
            f"cross-validation on {tuning.rows:,} rows ({score})"
        )
    return lines


def _about_score(model: PreparedModel, was_refitted: bool) -> list[str]:
    if model.assessment is None:
        return [f"No score: {model.assessed_on}."]
    lines = [describe(model.assessment, model.assessed_on, model._goal.leads_with_recall)]
    if model.assessment["rows"] < _FEWEST_FOR_A_FIRM_SCORE:
        lines.append("  So few rows make this a rough figure.")
    if was_refitted:
        lines += [
            "",
            f"That is the score of a first model, prepared and fitted on the other "
            f"{model.assessment['fitted_rows']:,} rows alone.",
            f"The saved model was then fitted on all {len(model.rows):,}.",
            *_about_split(model._goal, len(model.rows) - model.assessment["rows"] - model.assessment["fitted_rows"]),
        ]
    return lines


def _about_split(goal: Goal, unused: int) -> list[str]:
    rules = [
        *([f"are later in '{goal.time}' than all of its rows"] if goal.time else []),
        *([f"share no '{goal.group}' with it"] if goal.group else []),
    ]
    rest = f" To keep to both, {unused:,} rows were on neither side." if unused else ""
    return [printable(f"The rows that the first model was scored on {', and '.join(rules)}.{rest}")] if rules else []


def _about_threshold(goal: Goal) -> list[str]:
    if goal.threshold is None:
        return []
    return [
        f"Threshold: the saved model says '{printable(goal.positive)}' where its score for that class is at least "
        f"{goal.threshold:.4g}",
        f"  Chosen for {goal.demand} on out-of-fold scores, where recall was {percent(goal.cv_recall)} and "
        f"precision {percent(goal.cv_precision)}",
    ]


def _about_passes(perceptron: Any) -> str:
    ending = "separated the classes" if np.all(perceptron.converged_) else "had not separated the classes"
    return f"A perceptron has no certificate. It {ending} after {int(np.sum(perceptron.n_updates_)):,} updates."
