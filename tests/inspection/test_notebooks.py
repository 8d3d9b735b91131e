"""Results as HTML: well formed, with users' text as text, and of bounded size."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from stored_models import THREE, VALUES, X

import widemargin as wm

MARKUP = "<img src=x>&\x1b"
FRAME, LABELS = pd.DataFrame(X, columns=[MARKUP, "b", "c" * 5000]), np.array([MARKUP, "elm", "oak"])[THREE]


def parsed(result):
    root = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
    assert {each.tag for each in root.iter()} <= {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_labels_and_names_stay_text():
    model, linear = wm.SVC(C=0.01).fit(FRAME, LABELS), wm.LinearSVC(penalty="l1").fit(FRAME, LABELS)
    for result in (
        model.certificate_,
        linear.certificate_,
        wm.explain(model, FRAME[:1], background=FRAME)[0],
        wm.explain(linear, FRAME),
        wm.leave_one_out(model, FRAME, LABELS),
        wm.diagnose(wm.Perceptron().fit(FRAME, LABELS), FRAME, LABELS),
    ):
        cells = [cell for row in parsed(result) for cell in row]
        assert any("<img src=x>&\\x1b" in cell for cell in cells) and max(map(len, cells)) <= 80


def test_tables_hold_the_results_figures():
    model = wm.SVR().fit(X, VALUES)
    facts = dict(zip(*parsed(model.certificate_), strict=True))
    assert facts["status"] == "optimal" and float(facts["dual"]) == pytest.approx(model.certificate_.dual)
    parts = [float(row[-1]) for row in parsed(wm.explain(model, X[:1]))[1:]]
    assert sum(parts) == pytest.approx(model.predict(X[:1])[0], abs=1e-4)
    rows = parsed(wm.diagnose(model, X, VALUES))
    assert sum(int(row[1]) for row in rows[1:4]) == len(X) and [row[-1] for row in rows[5:]] == ["holds"] * 4


def test_long_results_are_cut_and_say_so():
    rows = parsed(wm.SVC().fit(X, np.arange(36) % 12).certificate_)
    assert len(rows) == 32 and rows[-1][0] == "... and 37 more"
    explanations = wm.explain(wm.SVR(epsilon=0).fit(X, VALUES), X, top=None)
    assert len(parsed(explanations)) == 5 * 34 and "31 more samples" in explanations._repr_html_()
    assert parsed(explanations[0])[-1][0] == "intercept"
