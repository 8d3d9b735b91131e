"""The report's curves, read back from the page and compared with scikit-learn's."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_runs import birds, run  # noqa: F401
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from widemargin import load, save
from widemargin._prepare.goal import Goal

# ruff: noqa: F811

FIXTURES = Path(__file__).parents[1] / "fixtures"


def section(name):
    return Path("m.html").read_text(encoding="utf-8").split(f'id="{name}"')[1].split("</section>")[0]


def figures(name):
    """Each figure's lines and dots, as shares, by the scale that its own ticks show."""
    for svg in section(name).split("<svg")[1:]:
        left, right = (float(re.search(rf'x="([\d.]+)"[^>]*"middle">{end}%<', svg)[1]) for end in (0, 100))
        low, high = (float(re.search(rf'y="([\d.]+)"[^>]*"end">{end}%<', svg)[1]) - 4 for end in (0, 100))
        lines = [[pair.split(",") for pair in line.split()] for line in re.findall(r'points="([^"]+)"', svg)]
        dots = np.reshape(re.findall(r'cx="([\d.]+)" cy="([\d.]+)"', svg), (-1, 2))
        *lines, dots = ((np.array(each, float) - [left, low]) / [right - left, high - low] for each in [*lines, dots])
        yield lines, dots


def train_two_classes(run, flags="", **goal):
    for name, table in {"birds.csv": birds(120, 0), "new.csv": birds(90, 1)}.items():
        table.assign(kind=table.kind.where(table.kind == "gull", "other")).to_csv(name, index=False)
    run(f"train birds.csv --target kind {flags} -o m.wm")
    save(replace(load("m.wm"), _goal=Goal(**goal)), "m.wm")
    return load("m.wm"), pd.read_csv("new.csv")


@pytest.mark.parametrize("goal", [{}, {"positive": "gull", "threshold": -0.6, "min_recall": 0.9}])
def test_the_curves_and_the_threshold_are_where_scikit_learn_puts_them(run, goal):
    model, new = train_two_classes(run, "--probability", **goal)
    run("report m.wm new.csv")
    is_gull, scores, flagged = new.kind == "gull", -model.decision_function(new), model.predict(new) == "gull"
    ([steps], [mark]), ([roc], [roc_mark]) = figures("curves")
    assert np.trapezoid(*steps.T[::-1]) == pytest.approx(average_precision_score(is_gull, scores), abs=0.002)
    assert np.trapezoid(*roc.T[::-1]) == pytest.approx(roc_auc_score(is_gull, scores), abs=0.002)
    assert mark == pytest.approx([recall_score(is_gull, flagged), precision_score(is_gull, flagged)], abs=0.001)
    assert roc_mark == pytest.approx([flagged[~is_gull].mean(), flagged[is_gull].mean()], abs=0.001)
    assert ("a recall of at least 90%" in section("curves")) == bool(goal)
    ((_, dots),) = figures("calibration")
    observed, predicted = calibration_curve(is_gull, model.predict_proba(new)[:, 0], n_bins=10)
    assert dots == pytest.approx(np.column_stack([predicted, observed]), abs=0.001)


def test_an_explanation_states_the_threshold(run):
    train_two_classes(run, positive="gull", threshold=-0.9, min_recall=0.9)
    found = run("explain m.wm new.csv --row all --json").facts["explanations"]
    assert {(each["for"], each["threshold"]) for each in found} == {("gull", -0.9), ("other", 0.9)}
    assert all(each["score"] >= each["threshold"] for each in found) and min(each["score"] for each in found) < 0
    assert "any total above" in " ".join(run("explain m.wm new.csv").out.split())


@pytest.mark.parametrize(
    ("target", "metric", "name"),
    [("kind", "f1", "F1"), ("kind", "roc-auc", "ROC AUC"), ("mass", "mae", "Average error (MAE)")],
)
def test_the_page_leads_with_the_models_metric(run, target, metric, name):
    run(f"train birds.csv --target {target} -o m.wm")
    save(replace(load("m.wm"), _goal=Goal(metric=metric)), "m.wm")
    score = run("report m.wm new.csv --json").facts["assessment"]["score"]
    title, figure = re.search(r'<dt>(.*?)</dt><dd class="figure">([\d.]+)', section("scores")).groups()
    assert (title, float(figure)) == (name, pytest.approx(score * (100 if metric == "f1" else 1), rel=0.002))


def test_of_many_classes_the_hardest_are_drawn(run):
    birds(160, 0).assign(kind=lambda table: pd.qcut(table.wing, 8, list("abcdefgh"))).to_csv("birds.csv", index=False)
    run("train birds.csv --target kind -o m.wm")
    curves = run("report m.wm --json").facts["assessment"]["curves"]
    areas = [np.trapezoid(*line.T[::-1]) for line in next(figures("curves"))[0]]
    assert areas == pytest.approx(sorted(each["average_precision"] for each in curves)[:6], abs=0.002)
    assert "6 of 8 classes" in section("curves") and "<circle" not in section("curves")


def test_rows_of_one_class_have_no_curves(run):
    _, new = train_two_classes(run)
    new[new.kind == "gull"].to_csv("new.csv", index=False)
    run("report m.wm new.csv")
    assert "<svg" not in section("curves") and "lack" in section("curves")


@pytest.mark.parametrize("name", ["prepared", "prepared-matrix", "prepared-regression", "svc-sparse", "low-rank-svc"])
def test_a_model_of_the_first_format_gets_a_page(run, name):
    facts = run("report -o m.html --json", str(FIXTURES / "v1" / f"{name}.wm")).facts
    assert facts["influential_columns"][0]["name"] in section("columns")
    if facts["assessment"] and facts["task"] == "classification":
        assert "saved without its curves" in section("curves")


def test_a_search_for_the_least_error_shows_errors_as_positive(run):
    run("train birds.csv --target mass --model linear --tune --metric mae -o m.wm")
    best = run("report m.wm --json").facts["tuning"]["score"]
    assert f"scored {-best:.4g} (Mean absolute error)" in section("tuning")
    assert not re.search(r">-\d|: -\d", section("tuning"))


def test_weights_count_in_the_curves(run):
    _, new = train_two_classes(run)
    for name in ("birds.csv", "new.csv"):
        pd.read_csv(name).assign(cost=lambda table: 1 + 9 * (table.wing > 0.5)).to_csv(name, index=False)
    run("train birds.csv --target kind --weight cost --positive gull --min-recall 0.8 -o m.wm")
    run("report m.wm new.csv")
    model, is_gull, weights = load("m.wm"), new.kind == "gull", pd.read_csv("new.csv").cost
    ([steps], [mark]), _ = figures("curves")
    area = average_precision_score(is_gull, -model.decision_function(new), sample_weight=weights)
    expected = [
        each(is_gull, model.predict(new) == "gull", sample_weight=weights) for each in (recall_score, precision_score)
    ]
    assert [np.trapezoid(*steps.T[::-1]), *mark] == pytest.approx([area, *expected], abs=0.002)
    assert "weighted by “cost”" in section("scores") and f"{expected[0]:.1%}".replace("100.0", "100") in section(
        "scores"
    )
