"""What the waterfall and the summary draw, read back from their artists."""

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, LinearSVC, explain, plot

X, y = load_iris(return_X_y=True, as_frame=True)
X.columns = ["$\\bad{$", "_width", "length", "line\nbreak"]


def explained(**options):
    return explain(make_pipeline(StandardScaler(), SVC()).fit(X, y), X[::5], background=X[::7], **options)


def labels(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_waterfall_steps_from_the_base_score_to_the_score():
    one = explained()[0]
    ax = plot.waterfall(one, top=2)
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    np.testing.assert_allclose([*starts, one.score], one.base_score + np.cumsum([0, *steps]))
    np.testing.assert_allclose(steps[:2], sorted(one.feature_contributions, key=abs)[:1:-1])
    assert labels(ax)[::3] == ["base score", "2 other columns"]
    assert {"\\$\\bad{\\$ = 5.1", " _width = 3.5", "line\\nbreak = 0.2"} < set(labels(plot.waterfall(one)))
    assert "base score" in labels(plot.explanation(one, features=True))


@pytest.mark.parametrize("decision", [None, 1])
def test_a_summary_has_a_point_for_each_row_and_column(decision):
    found = explained(decision=decision)
    values = np.array([one.feature_contributions for one in found])
    if decision is None:
        values *= [[1 if one.prediction == one.classes[0] else -1] for one in found]
    ax, order = plot.summary(found, top=3), np.argsort(-np.abs(values).mean(axis=0))[:3]
    swarms = [points for points in ax.collections if isinstance(points, PathCollection)]
    np.testing.assert_allclose([points.get_offsets()[:, 0] for points in swarms], values.T[order])
    reds, cells = swarms[0].get_facecolors()[:, 0], X.iloc[::5, order[0]].to_numpy()
    assert reds[cells.argmax()] > reds[cells.argmin()]
    assert len(labels(ax)) == 3 and ("predicted class" in ax.get_xlabel()) == (decision is None)


def test_a_linear_model_needs_no_background():
    found = explain(LinearSVC().fit(X, y), X[::9])
    assert labels(plot.waterfall(found[0]))[0] == "intercept" and len(labels(plot.summary(found))) == 4


def test_what_cannot_be_drawn():
    plain = explain(SVC().fit(X, y), X[:2])
    for draw, given in [(plot.waterfall, plain[0]), (plot.summary, plain)]:
        with pytest.raises(ValueError, match="background=rows"):
            draw(given)
    for draw, given in [(plot.waterfall, plain), (plot.summary, plain[0]), (plot.summary, [])]:
        with pytest.raises(TypeError, match="must be"):
            draw(given)
    with pytest.raises(ValueError, match="different columns"):
        plot.summary([explained()[0], plain[0]])
