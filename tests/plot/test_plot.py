"""What each figure draws, read back from its artists."""

import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from PIL import Image
from samples import blobs
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from widemargin import (
    SVC,
    SVR,
    KernelPerceptron,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    Perceptron,
    diagnose,
    explain,
    plot,
)

BOOK = np.array([[3.0, 3], [4, 3], [1, 1]]), np.array([1, 1, -1])
CIRCLES = make_circles(60, noise=0.05, factor=0.4, random_state=0)
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def points(ax):
    """The scattered points, by their label less its count."""
    found = [part for part in ax.collections if isinstance(part, PathCollection)]
    return {part.get_label().split(" (")[0]: np.asarray(part.get_offsets()) for part in found}


def level(ax, value):
    """The vertices of the lines drawn at a level."""
    found = [part for part in ax.collections if isinstance(part, ContourSet) and not part.filled]
    paths = [path for part in found for at, path in zip(part.levels, part.get_paths(), strict=True) if at == value]
    return np.vstack([np.empty((0, 2)), *(path.vertices for path in paths)])


def tints(ax, point):
    """The colours of the regions that hold a point. Rings are counted one by one, so that holes count."""
    regions = [part for part in ax.collections if isinstance(part, ContourSet) and part.filled]
    return [
        to_hex(region.get_facecolor()[0])
        for region in regions
        if sum(plt.Polygon(ring).get_path().contains_point(point) for ring in region.get_paths()[0].to_polygons()) % 2
    ]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def bars(ax):
    return dict(zip([tick.get_text() for tick in ax.get_yticklabels()], ax.containers[0].datavalues, strict=True))


def frames(animation, ax, read):
    """What `read(ax)` gives at each frame of the animation as it is saved."""
    seen = []
    animation.save("frames.gif", writer="pillow", dpi=20, progress_callback=lambda *_: seen.append(read(ax)))
    return seen


@pytest.fixture(autouse=True)
def never_shows(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("show was called"))


def test_the_worked_example_has_its_boundary_margins_and_support_vectors():
    ax = plot.decision_boundary(SVC(kernel="linear", C=np.inf).fit(*BOOK), *BOOK)
    for score in (-1, 0, 1):
        assert len(level(ax, score)) and np.allclose(level(ax, score) @ [0.5, 0.5] - 2, score)
    assert points(ax)["free SV"].tolist() == [[3, 3], [1, 1]] and points(ax)["-1"].tolist() == [[1, 1]]
    assert legend(ax) == ["-1", "1", "boundary", "margins", "free SV (2)"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("feature 0", "feature 1")


@pytest.mark.parametrize("estimator", [SVC, sklearn.svm.SVC])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_free_and_bound_follow_each_rows_own_limit(estimator, container):
    X, y = blobs(60, 2)
    weights = 1.0 + np.arange(60) % 3
    model = estimator(C=2).fit(container(X), y, weights)
    alpha = np.zeros(60)
    alpha[model.support_] = np.abs(sp.csr_array(model.dual_coef_).toarray()[0])
    drawn = points(plot.decision_boundary(model, container(X), y, sample_weight=weights))
    assert np.array_equal(drawn["bound SV"], X[alpha == 2 * weights])
    assert np.array_equal(drawn["free SV"], X[(alpha > 0) & (alpha < 2 * weights)])


@unconverged
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", [SVC(), Perceptron(max_iter=5), KernelPerceptron(max_iter=5)], ids=repr)
def test_a_row_lies_on_the_colour_of_its_predicted_class(model, classes):
    X, y = blobs(40, 2, classes, spread=0.4)
    ax = plot.decision_boundary(model.fit(X, y), X, y)
    scattered = ax.collections[:classes]
    colours = [to_hex(part.get_facecolor()[0]) for part in scattered]
    assert len(set(colours)) == len({part.get_paths()[0].vertices.tobytes() for part in scattered}) == classes
    assert [tints(ax, row) for row in X] == [[colours[label]] for label in model.predict(X)]
    assert ("margins" in legend(ax)) == (isinstance(model, SVC) and classes == 2)


def test_a_perceptron_marks_the_rows_with_a_vote():
    ax = plot.decision_boundary(Perceptron(shuffle=False).fit(*BOOK), *BOOK)
    assert points(ax)["has a vote"].tolist() == [[3, 3], [1, 1]]
    assert len(level(ax, 0)) and np.allclose(level(ax, 0).sum(axis=1), 3)


@pytest.mark.filterwarnings("error")
def test_a_pipeline_is_drawn_in_the_frames_own_units():
    X, y = blobs(60, 2)
    frame = pd.DataFrame(X * [1, 1000], columns=["age", "income"])
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 2]}, cv=2).fit(frame, y)
    ax = plot.decision_boundary(search, frame, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "income")
    assert np.array_equal(points(ax)["1"], frame[y == 1])
    for on_margin in (level(ax, 1), points(ax)["free SV"]):
        assert np.allclose(abs(search.decision_function(pd.DataFrame(on_margin, columns=frame.columns))), 1, atol=0.01)


@pytest.mark.parametrize("first, columns", [(PCA(2), 5), (SimpleImputer(), 2)], ids=["reduced", "imputed"])
def test_rows_that_cannot_be_drawn_as_given_are_drawn_as_transformed(first, columns):
    X, y = blobs(60, columns)
    X[0, 0] = np.nan if columns == 2 else 0
    model = make_pipeline(first, SVC()).fit(X, y)
    ax = plot.decision_boundary(model, X, y)
    assert np.allclose(points(ax)["0"], first.transform(X)[y == 0]) and "bound SV" in points(ax)
    assert ax.get_xlabel() == "transformed feature 0"


def test_other_rows_get_no_marks_and_rows_without_labels_no_class():
    X, y = blobs(80, 2)
    model = SVC().fit(X[:40], y[:40])
    assert set(points(plot.decision_boundary(model, X[40:], y[40:]))) == {"0", "1"}
    assert set(points(plot.decision_boundary(model, X[:3], [0, 1, 7]))) == {"0", "1", "other rows"}
    drawn = points(plot.decision_boundary(model, X[:40]))
    assert np.array_equal(drawn["rows"], X[:40]) and np.array_equal(drawn["support vector"], X[model.support_])


@pytest.mark.filterwarnings("error")
def test_a_view_with_no_boundary_in_it_is_one_region():
    ax = plot.decision_boundary(SVC(kernel="linear").fit(*BOOK), [[9, 9]], [1])
    assert not len(level(ax, 0)) and len(tints(ax, (9, 9))) == 1 and "margins" not in legend(ax)


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text():
    X, y = blobs(30, 2, 3, spread=0.1)
    names = np.array(["$5 to $10", "_hidden", r"$\frac{$"])
    frame = pd.DataFrame(X, columns=["$x^$", "a\x1bb"])
    model = Perceptron(trace=True).fit(frame, names[y])
    one = explain(model, frame)[0]
    for ax, expected in [
        (plot.decision_boundary(model, frame, names[y]), [*names, "$x^$", r"a\x1bb"]),
        (plot.mistakes(model), names),
        (plot.alphas(model, top=100), names),
        (plot.explanation(one, features=True), ["$x^$", one.prediction]),
    ]:
        page = io.StringIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(page, format="svg")
        assert all(f"{text}</text>" in page.getvalue() for text in expected)


@unconverged
def test_mistakes_per_pass():
    ax = plot.mistakes(make_pipeline(Perceptron(shuffle=False)).fit(*BOOK))
    assert ax.lines[0].get_xydata().T.tolist() == [[1, 2, 3, 4, 5, 6], [2, 1, 1, 2, 1, 0]]
    assert ax.get_title() == "A clean pass after 7 updates"
    model = Perceptron(max_iter=4).fit(*blobs(60, 2, 3))
    ax = plot.mistakes(model)
    assert np.array_equal([line.get_ydata() for line in ax.lines], model.mistakes_)
    assert legend(ax) == ["0", "1", "2"] and ax.get_title().startswith("No clean pass")


def test_alphas_of_the_worked_example():
    model = Perceptron(shuffle=False, eta0=0.5, trace=True).fit(*BOOK)
    ax = plot.alphas(model)
    assert legend(ax) == ["row 2", "row 0"] and legend(plot.alphas(model, top=1)) == ["row 2"]
    assert ax.lines[1].get_xydata().tolist() == [[0, 0], [1, 0.5], [5, 1], [7, 1]]


@unconverged
@pytest.mark.parametrize("classes, budget", [(2, None), (2, 5), (3, 5)])
def test_alphas_agree_with_the_replay_at_every_step(classes, budget):
    X, y = blobs(30, 2, classes)
    model = KernelPerceptron(budget=budget, max_iter=4, trace=True).fit(X, y, 1 + np.arange(30) % 2)
    steps = np.arange(len(model.trace_) + 1)
    replayed = np.array([np.atleast_2d(model.trace_.replay(step).alpha) for step in steps])
    lines = plot.alphas(model, top=8).lines
    assert len(lines) == 8
    for line in lines:
        words = line.get_label().split()
        drawn = line.get_ydata()[np.searchsorted(line.get_xdata(), steps, "right") - 1]
        assert np.allclose(drawn, replayed[:, int(words[-1]) if classes > 2 else 0, int(words[1])])


@pytest.mark.parametrize("classes", [2, 4])
def test_objectives_close_on_the_certificate(classes):
    history = []
    model = SVC(C=10, tol=1e-6, callback=history.append).fit(*blobs(150, 2, classes))
    ax = plot.objectives(history)
    primal, dual = (line.get_ydata() for line in ax.lines)
    assert legend(ax) == ["primal", "dual", "gap"] and ("6 pairs" in ax.get_ylabel()) == (classes == 4)
    assert (primal >= dual).all() and primal[0] - dual[0] > 100 * (primal[-1] - dual[-1])
    assert np.allclose([primal[-1], dual[-1]], [model.certificate_.primal, model.certificate_.dual], rtol=1e-3)


def test_an_infinite_primal_is_shaded_and_not_drawn():
    history = []
    SVC(C=np.inf, callback=history.append).fit(*CIRCLES)
    history[0] = replace(history[0], primal=np.inf)
    ax = plot.objectives(history)
    assert np.isnan(ax.lines[0].get_ydata()).tolist() == [np.isinf(step.primal) for step in history]
    assert "primal infinite" in legend(ax) and np.isfinite(ax.get_ylim()).all()
    assert legend(plot.objectives(history[:1])) == ["primal", "dual", "primal infinite"]


def test_bars_of_the_worked_example():
    frame = pd.DataFrame(BOOK[0], columns=["width", "height"])
    one = explain(Perceptron(shuffle=False).fit(frame, BOOK[1]), frame)[1]
    assert bars(plot.explanation(one)) == {"row 0 (1)": 42, "row 2 (-1)": -35, "intercept": -3, "score": 4}
    assert bars(plot.explanation(one, top=1)) == {"row 0 (1)": 42, "other rows": -35, "intercept": -3, "score": 4}
    by_feature = bars(plot.explanation(one, features=True, top=1))
    assert by_feature == {"width": 4, "other features": 3, "intercept": -3, "score": 4}


def test_bars_add_up_and_name_the_decision():
    X, y = blobs(60, 4, 3)
    one = explain(SVC().fit(X, np.array(["ash", "birch", "cedar"])[y]), X[:1], top=3, decision=1)[0]
    ax = plot.explanation(one)
    *parts, score = bars(ax).values()
    assert len(parts) == 5 and np.isclose(sum(parts), score) and score == one.score
    assert ax.get_xlabel().startswith("← cedar") and ax.get_xlabel().endswith("ash →")


def test_the_animation_replays_the_worked_example():
    ax = plt.subplots()[1]
    animation = plot.animate(Perceptron(shuffle=False, trace=True).fit(*BOOK), *BOOK, ax=ax)
    seen = frames(animation, ax, lambda ax: (points(ax)["latest mistake"].tolist(), level(ax, 0), ax.get_title()))
    assert [mistake for mistake, _, _ in seen] == [[BOOK[0][row].tolist()] for row in (0, 2, 2, 2, 0, 2, 2)]
    assert seen[-1][2] == "Update 7 of 7: row 2, pass 5\nw = (1, 1), b = -3"
    assert [len(line) > 0 for _, line, _ in seen] == [True, True, True, False, True, True, True]  # once, w = 0
    assert len(seen[-1][1]) and np.allclose(seen[-1][1].sum(axis=1), 3)
    with Image.open("frames.gif") as gif:
        assert gif.n_frames == 7


@unconverged
@pytest.mark.parametrize(
    "steps, data",
    [
        ([KernelPerceptron(trace=True)], CIRCLES),
        ([KernelPerceptron(kernel=lambda X, Z: (X @ Z.T + 1) ** 2, trace=True)], CIRCLES),
        ([PolynomialFeatures(), Perceptron(trace=True)], CIRCLES),
        ([StandardScaler(), KernelPerceptron(max_iter=5, trace=True)], blobs(40, 2, 3, spread=0.3)),
    ],
    ids=["rbf", "callable", "features", "multiclass"],
)
def test_thinned_frames_end_at_the_fitted_model(steps, data):
    model, ax = make_pipeline(*steps).fit(*data), plt.subplots()[1]
    titles = frames(plot.animate(model, *data, max_frames=3, ax=ax), ax, lambda ax: ax.get_title())
    updates = model[-1].n_updates_
    assert updates > 3 and len(titles) == 3
    assert titles[0].startswith("Update 1 of") and titles[-1].startswith(f"Update {updates} of")
    scores = model.decision_function(level(ax, 0))
    lead = scores if scores.ndim == 1 else np.diff(np.sort(scores)[:, -2:])
    assert len(lead) and np.abs(lead).max() < 0.02 * np.ptp(model.decision_function(data[0]))
    assert np.array_equal(points(ax)["alpha"], data[0][model[-1].support_])


@pytest.mark.parametrize("estimator, first_row", [(Perceptron, 20), (KernelPerceptron, 0)])
def test_a_streams_last_batch_goes_on_from_the_earlier_ones(estimator, first_row):
    (X, y), ax = blobs(40, 2), plt.subplots()[1]
    model = estimator(trace=True).partial_fit(X[:20], y[:20], classes=[0, 1]).partial_fit(X[20:], y[20:])
    animation = plot.animate(model, X[first_row:], y[first_row:], max_frames=1, ax=ax)
    (line,) = frames(animation, ax, lambda ax: level(ax, 0))
    assert len(line) and np.abs(model.decision_function(line)).max() < 0.02 * np.ptp(model.decision_function(X))


def test_each_figure_uses_the_axes_given_and_labels_them():
    history = []
    svm, perceptron = SVC(callback=history.append).fit(*BOOK), Perceptron(trace=True).fit(*BOOK)
    calls = {
        plot.decision_boundary: (svm, *BOOK),
        plot.mistakes: (perceptron,),
        plot.alphas: (perceptron,),
        plot.objectives: (history,),
        plot.explanation: (explain(svm, BOOK[0])[0],),
    }
    for ax, (draw, arguments) in zip(plt.subplots(5)[1], calls.items(), strict=True):
        assert draw(*arguments, ax=ax) is ax and ax.has_data() and ax.get_xlabel() and ax.get_title()
    assert len(plt.get_fignums()) == 1


def test_bad_input_is_named_and_leaves_no_figure():
    X, y = BOOK
    history, wide = [], blobs(20, 3)
    svm, traced = SVC(callback=history.append).fit(*CIRCLES), Perceptron(trace=True).fit(X, y)
    precomputed, explanations = SVC(kernel="precomputed").fit(X @ X.T, y), explain(svm, X)
    for error, message, call in [
        (ValueError, r"two columns.*\(20, 3\)", lambda: plot.decision_boundary(SVC().fit(*wide), *wide)),
        (ValueError, "expecting 3 features", lambda: plot.decision_boundary(SVC().fit(*wide), X)),
        (ValueError, "precomputed", lambda: plot.decision_boundary(precomputed, X @ X.T, y)),
        (ValueError, "3 rows but y has 2", lambda: plot.decision_boundary(svm, X, y[:2])),
        (ValueError, "none of the model's classes", lambda: plot.decision_boundary(svm, X, list("abc"))),
        (ValueError, "NaN", lambda: plot.decision_boundary(svm, X * np.nan, y)),
        (NotFittedError, "not fitted", lambda: plot.decision_boundary(SVC(), X, y)),
        (TypeError, "an SVM or a perceptron", lambda: plot.decision_boundary(PCA().fit(X), X)),
        (TypeError, "ax must be", lambda: plot.mistakes(traced, ax=[None])),
        (TypeError, "plot.objectives", lambda: plot.mistakes(svm)),
        (NotFittedError, "not fitted", lambda: plot.mistakes(Perceptron())),
        (ValueError, "trace=True", lambda: plot.alphas(Perceptron().fit(X, y))),
        (ValueError, "top must be", lambda: plot.alphas(traced, top=0)),
        (ValueError, "max_frames must be", lambda: plot.animate(traced, X, y, max_frames=2.5)),
        (ValueError, "fitted on", lambda: plot.animate(traced, X + 1, y)),
        (ValueError, "fitted on", lambda: plot.animate(traced, X, -y)),
        (ValueError, "fitted on", lambda: plot.animate(traced, X[:2], y[:2])),
        (ValueError, "empty", lambda: plot.objectives([])),
        (ValueError, "more than one fit", lambda: plot.objectives(history * 2)),
        (TypeError, "callback=history.append", lambda: plot.objectives(svm)),
        (TypeError, r"explain\(model, X\)\[0\]", lambda: plot.explanation(explanations)),
        (ValueError, "linear model", lambda: plot.explanation(explanations[0], features=True)),
    ]:
        with pytest.raises(error, match=message):
            call()
        assert not plt.get_fignums(), message


WAVE = np.linspace(0, 6, 50)[:, None], np.sin(np.linspace(0, 6, 50)) + np.random.default_rng(0).normal(0, 0.2, 50)


@pytest.mark.parametrize("model", [SVR(epsilon=0.2), NuSVR(nu=0.3), LinearSVR(epsilon=0.4), sklearn.svm.NuSVR()])
def test_a_regression_on_one_column_shows_its_curve_tube_and_support_vectors(model):
    X, y = pd.DataFrame(WAVE[0], columns=["time"]), pd.Series(WAVE[1], name="height")
    ax = plot.decision_boundary(model.fit(X, y), X, y)
    report, marks = diagnose(model, X, y), points(ax)
    across, curve = ax.lines[0].get_data()
    assert np.allclose(curve, model.predict(pd.DataFrame({"time": across})))
    assert np.allclose([wall.get_ydata() - curve for wall in ax.lines[1:]], [[-report.epsilon], [report.epsilon]])
    assert np.array_equal(marks["rows"], np.column_stack(WAVE))
    assert np.array_equal(marks["bound SV"], marks["rows"][report.bound])
    at, height = marks["free SV"].T
    assert np.allclose(np.abs(height - np.interp(at, across, curve)), report.epsilon, atol=5e-3)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time", "height")


def test_other_rows_get_no_marks_and_only_a_tube_that_is_known():
    X, y = WAVE
    for model, lines in ((SVR(), 3), (NuSVR(), 1), (make_pipeline(PolynomialFeatures(3), LinearSVR()), 1)):
        ax = plot.decision_boundary(model.fit(X[::2], y[::2]), X[1::2], y[1::2])
        assert list(points(ax)) == ["rows"] and len(ax.lines) == lines
    with pytest.raises(ValueError, match="y is required"):
        plot.decision_boundary(model, X)
    with pytest.raises(ValueError, match="one or two columns"):
        plot.decision_boundary(SVR().fit(np.tile(X, 3), y), np.tile(X, 3), y)


@pytest.mark.parametrize("has_targets", [True, False])
def test_a_regression_on_two_columns_shows_its_level_lines(has_targets):
    X = CIRCLES[0]
    y = X[:, 0] + X[:, 1] ** 2
    model = SVR().fit(X, y)
    ax = plot.decision_boundary(model, X, y if has_targets else None)
    assert np.allclose(model.predict(level(ax, 0.0)), 0, atol=0.01) and len(level(ax, 0.0)) > 20
    assert ("free SV" if has_targets else "support vector") in points(ax)
    assert ax.figure.axes[1].get_ylabel() == ("target" if has_targets else "prediction")


def test_a_one_class_model_shows_its_boundary_and_outliers():
    X = blobs(columns=2)[0]
    model = make_pipeline(StandardScaler(), OneClassSVM(nu=0.2)).fit(X)
    ax = plot.decision_boundary(model, X)
    marks, inmost = points(ax), X[model.decision_function(X).argmax()]
    assert np.allclose(model.decision_function(level(ax, 0.0)), 0, atol=0.01)
    assert np.array_equal(marks["outliers"], X[model.predict(X) < 0])
    assert np.allclose(model.decision_function(marks["free SV"]), 0, atol=2e-3)
    assert tints(ax, inmost) and not tints(ax, X.max(axis=0))


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        (NuSVC(), "bound SV"),
        (LinearSVC(loss="hinge"), "bound SV"),
        (LinearSVC(), "support vector"),
        (sklearn.svm.LinearSVC(), "1"),
    ],
)
def test_every_classifier_of_two_classes_shows_its_margins(model, mark):
    X, y = blobs(columns=2)
    ax = plot.decision_boundary(model.fit(X, y), X, y)
    assert np.allclose(model.decision_function(level(ax, 1.0)), 1, atol=0.01) and mark in points(ax)


def test_an_l1_explanation_is_drawn_by_feature():
    X, y = blobs()
    model = LinearSVC(penalty="l1").fit(X, y)
    ax = plot.explanation(explain(model, X[:1])[0])
    widths = [bar.get_width() for bar in ax.patches]
    assert ax.get_yticklabels()[0].get_text().startswith("x")
    assert sum(widths[:-1]) == pytest.approx(widths[-1]) == model.decision_function(X[:1])[0]


@pytest.mark.parametrize("rare", [0, 1])
def test_the_rare_class_is_drawn_on_top(rare):
    y = np.where(np.arange(60) < 6, rare, 1 - rare)
    ax = plot.decision_boundary(SVC().fit(CIRCLES[0], y), CIRCLES[0], y)
    assert ax.collections[rare].get_zorder() > ax.collections[1 - rare].get_zorder()
    assert [len(ax.collections[place].get_offsets()) for place in (rare, 1 - rare)] == [6, 54]
