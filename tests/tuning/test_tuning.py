"""SVCCV and SVRCV against GridSearchCV. The tight tolerance keeps warm and cold fits on the same side of each row."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import blobs, mostly_zeros
from sklearn import config_context, svm
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, NotFittedError
from sklearn.metrics import f1_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC, SVCCV, SVR, SVRCV, certify, diagnose, explain, kernels, load, plot, save
from widemargin._core.monitor import Monitor
from widemargin._gram.base import Gram
from widemargin._gram.stored import SharedStore
from widemargin._gram.tiled import TiledGram

CS, GAMMAS, TOL = [8.0, 0.5, 2.0], [0.3, 0.02], 1e-9
HAS_GAMMA = ("rbf", "poly", "sigmoid", "laplacian")


def curve(rows=90, columns=3):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    return X, np.sin(X[:, 0]) + 0.3 * X[:, 1] + 0.2 * np.random.default_rng(1).normal(size=rows)


def compare(kind, X, y, fit=None, cv=3, scoring=None, gammas=GAMMAS, peer=None, **model):
    fit, peer = fit or {}, peer or {SVCCV: SVC, SVRCV: SVR}[kind]
    grid = {"C": CS, "gamma": gammas} if model.get("kernel", "rbf") in HAS_GAMMA else {"C": CS}
    ours = kind(Cs=CS, gammas=grid.get("gamma", 6), cv=cv, scoring=scoring, tol=TOL, **model).fit(X, y, **fit)
    theirs = selection.GridSearchCV(peer(tol=TOL, **model), grid, cv=cv, scoring=scoring).fit(X, y, **fit)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, expected in theirs.cv_results_.items():
        if key.endswith("test_score") or key.startswith("param_"):
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-5, err_msg=key)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert (ours.C_, ours.gamma_) == (theirs.best_params_["C"], theirs.best_params_.get("gamma"))
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
    return ours


@pytest.mark.parametrize(
    "cv",
    [
        None,
        selection.KFold(4, shuffle=True, random_state=0),
        selection.ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        selection.TimeSeriesSplit(3),
        selection.PredefinedSplit(np.arange(90) % 3 - 1),
        [(np.random.default_rng(0).integers(60, size=60), np.arange(60, 90))],  # rows drawn twice count twice
        [(np.arange(90) < 50, np.arange(90) >= 50)],
    ],
    ids=["default", "shuffled", "partial", "time", "predefined", "bootstrap", "masks"],
)
def test_splitters(cv):
    compare(SVCCV, *blobs(90), cv=cv, peer=svm.SVC)
    compare(SVRCV, *curve(), cv=cv, peer=svm.SVR)


def on_other_rows(model, X, y):
    return model.score(X[::2], y[::2]) - 1e-3 * len(model.support_)


@pytest.mark.parametrize("scoring", ["roc_auc", "balanced_accuracy", make_scorer(f1_score, pos_label=0), on_other_rows])
def test_classification_scorers(scoring):
    compare(SVCCV, *blobs(), scoring=scoring)


def test_regression_and_probability_scorers():
    compare(SVRCV, *curve(), scoring="neg_mean_absolute_error", epsilon=0.3)
    search = compare(SVCCV, *blobs(), scoring="neg_log_loss", probability=True, random_state=0)
    np.testing.assert_allclose(search.predict_proba(blobs()[0]).sum(axis=1), 1)
    assert not hasattr(SVCCV(), "predict_proba")


def test_groups():
    compare(SVCCV, *blobs(), {"groups": np.arange(120) // 7}, cv=selection.GroupKFold(3))


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_weights_and_many_classes(class_weight, scoring):
    weights = np.random.default_rng(0).integers(4, size=120) * 0.7
    compare(SVCCV, *blobs(classes=4), {"sample_weight": weights}, scoring=scoring, class_weight=class_weight)


def test_weighted_regression():
    compare(SVRCV, *curve(), {"sample_weight": np.random.default_rng(0).random(90) * 3})


def test_a_scorer_that_takes_no_weights_is_warned_of():
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        SVCCV(Cs=1, gammas=1, scoring=on_other_rows).fit(*blobs(), np.arange(120.0))


def test_frames_and_text_labels():
    X, y = blobs(classes=3)
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(120)[::-1])
    labels = pd.Series(np.array(["x", "y", "z"])[y], index=frame.index)
    compare(SVCCV, frame, labels, scoring=lambda model, X, y: model.score(X[X["a"] > 0], y[X["a"] > 0]))
    search = compare(SVCCV, frame, labels)
    assert list(search.feature_names_in_) == list("abcd") and list(search.classes_) == list("xyz")


@pytest.mark.parametrize("columns", [4, 60], ids=["computed", "stored"])
@pytest.mark.parametrize(
    "kernel", [*HAS_GAMMA, "linear", "cosine", "precomputed", kernels.RBF(0.1), lambda X, Z: (X @ Z.T / 9 + 1) ** 2]
)
def test_kernels(kernel, columns):
    # The sigmoid kernel has one optimum only while it is nearly linear.
    gammas = np.divide([0.02, 0.01] if kernel == "sigmoid" else [1.0, 0.2], columns).tolist()
    for kind, (X, y) in ((SVCCV, blobs(90, columns, classes=3)), (SVRCV, curve(60, columns))):
        X = kernels.RBF()(X) if kernel == "precomputed" else X
        search = compare(kind, X, y, kernel=kernel, gammas=gammas, cv=2)
        assert len(search.gammas_) == (2 if kernel in HAS_GAMMA else 0)


@pytest.mark.parametrize(("cache_size", "expected"), [(200, [True, True]), (10, [False, False]), (3, [])])
def test_sparse_rows_share_what_the_cache_holds(cache_size, expected, monkeypatch):
    keeps_products, load_matrix = [], SharedStore.load

    def spy(self, *arguments):
        gram = load_matrix(self, *arguments)
        keeps_products.append(self._products is not None)
        return gram

    monkeypatch.setattr(SharedStore, "load", spy)
    X, y = mostly_zeros(900, 200, 0.15)
    compare(
        SVCCV,
        sp.csr_array(X),
        y,
        cv=selection.ShuffleSplit(1, random_state=0),
        gammas=[0.01, 0.03],
        cache_size=cache_size,
    )
    assert keeps_products == expected


def test_a_search_computes_each_kernel_value_once():
    X, y, values = *blobs(200, classes=3), []

    def kernel(A, B):
        values.append(len(A) * len(B))
        return kernels.RBF(0.3)(A, B)

    SVCCV(Cs=CS, kernel=kernel, scoring="f1_macro").fit(X, y)
    assert sum(values) == 2 * 200**2  # once for the folds, and once for the refit


def test_a_search_computes_each_distance_once(monkeypatch):
    blocks, block = [], Gram.block
    monkeypatch.setattr(
        Gram, "block", lambda self, rows, threads: blocks.append(len(rows)) or block(self, rows, threads)
    )
    fills, fill = [], TiledGram.fill
    monkeypatch.setattr(TiledGram, "fill", lambda *arguments: fills.append(1) or fill(*arguments))
    SVCCV(Cs=CS, gammas=[0.01, 0.1, 1, 3]).fit(*blobs(200))
    assert blocks == [200, 200] and len(fills) == 2  # the distances, and the refit's matrix


@pytest.mark.parametrize("cache_size", [200, 1e-3], ids=["stored", "computed"])
@pytest.mark.parametrize(
    ("search", "data"),
    [
        (SVCCV(), blobs()),
        (SVCCV(scoring="f1_macro"), blobs(classes=4)),
        (SVCCV(decision_function_shape="ovo"), (blobs(classes=4)[0], np.array(list("abcd"))[blobs(classes=4)[1]])),
        (SVCCV(kernel="linear"), (blobs()[0] * [1, 1, 1, 1e3] + 1e4, blobs()[1])),
        (SVRCV(), curve()),
    ],
    ids=["binary", "four classes", "pairs of text", "linear, unscaled", "regression"],
)
def test_out_of_fold_answers_are_cross_val_predicts(search, data, cache_size):
    (X, y), cv = data, selection.KFold(4, shuffle=True, random_state=0)
    search = clone(search).set_params(Cs=CS, cv=cv, tol=1e-6, cache_size=cache_size).fit(X, y)
    values, predictions = np.empty(search.cv_scores_.shape), np.empty_like(y)
    for train, test in cv.split(X):
        model = clone(search.best_estimator_).fit(X[train], y[train])
        values[test], predictions[test] = (
            getattr(model, "decision_function", model.predict)(X[test]),
            model.predict(X[test]),
        )
    np.testing.assert_allclose(search.cv_scores_, values, atol=1e-4)
    assert type(search.cv_predictions_) is np.ndarray and search.cv_predictions_.dtype == y.dtype
    assert search.cv_predictions_ == pytest.approx(predictions, abs=1e-4)


@pytest.mark.parametrize("kind", [SVCCV, SVRCV])
def test_a_row_has_its_first_answer_or_none_and_keeps_it_when_saved(kind, tmp_path):
    X, y = blobs(90, classes=3)
    first, second = (np.arange(30), np.arange(30, 60)), (np.arange(40), np.arange(50, 80))
    search, alone = (kind(Cs=[1], gammas=[0.3], cv=cv).fit(X, y) for cv in ([first, second], [first]))
    save(search, tmp_path / "search.wm")
    for found in (search, load(tmp_path / "search.wm")):
        is_held = (np.arange(90) >= 30) & (np.arange(90) < 80)
        np.testing.assert_array_equal(found.cv_predictions_.mask, ~is_held)
        np.testing.assert_array_equal(np.isnan(found.cv_scores_).reshape(90, -1).all(axis=1), ~is_held)
        np.testing.assert_array_equal(found.cv_scores_[30:60], alone.cv_scores_[30:60])


def test_a_class_that_a_fold_lacks_is_never_its_prediction():
    X, y = blobs(90, classes=3)
    train, test = np.flatnonzero(y != 1)[:40], np.arange(60, 90)
    search = SVCCV(Cs=[1], gammas=[0.3], cv=[(train, test)]).fit(X, y)
    np.testing.assert_array_equal(search.cv_predictions_[test], SVC(gamma=0.3).fit(X[train], y[train]).predict(X[test]))
    assert search.cv_scores_.shape == (90, 3) and (search.cv_scores_[test].argmin(axis=1) == 1).all()


def test_many_classes_on_a_stored_matrix():
    compare(SVCCV, *blobs(160, 60, classes=16, spread=0.3), cv=2, gammas=[0.05])


def test_ties_go_to_the_first_candidate_as_given():
    search = compare(SVCCV, *blobs(spread=0.05))
    assert (search.cv_results_["rank_test_score"] == 1).sum() > 1
    assert (search.C_, search.gamma_) == (CS[0], GAMMAS[0])


def test_a_fold_that_lacks_a_class():
    X, y = blobs(90, classes=3)
    order = np.argsort(y == 1, kind="stable")
    compare(SVCCV, X[order], y[order], cv=selection.KFold(3), peer=svm.SVC)


def test_a_fold_with_one_class_is_left_out():
    X, y = blobs()
    good, bad = (np.arange(80), np.arange(80, 120)), (np.flatnonzero(y), np.flatnonzero(y == 0))
    with pytest.warns(FitFailedWarning, match=r"leave out the folds \[1\].*same class"):
        search = SVCCV(cv=[good, bad]).fit(X, y)
    assert np.isnan(search.cv_results_["split1_test_score"]).all()
    assert search.best_score_ == SVCCV(cv=[good]).fit(X, y).best_score_
    with pytest.raises(ValueError, match=r"No candidate could be scored.*same class"):
        SVCCV(cv=[bad]).fit(X, y)


def test_a_candidate_that_fails_ranks_last():
    with pytest.warns(FitFailedWarning, match="separable"):
        search = SVCCV(Cs=[np.inf, 1.0], kernel="linear", cv=2).fit(*blobs(spread=3))
    assert search.C_ == 1 and list(search.cv_results_["rank_test_score"]) == [2, 1]


@pytest.mark.parametrize("kernel", [*HAS_GAMMA, "linear"])
def test_default_grids_follow_the_datas_units(kernel):
    X, y = blobs(spread=0.5)
    plain, large = (SVCCV(kernel=kernel, cv=3).fit(rows, y) for rows in (X, 1000 * X))
    if kernel == "linear":
        np.testing.assert_allclose(large.Cs_ * 1e6, plain.Cs_)
    else:
        np.testing.assert_allclose(large.gammas_ * (1e3 if kernel == "laplacian" else 1e6), plain.gammas_)
    assert large.best_score_ == pytest.approx(plain.best_score_, abs=0.01) and plain.best_score_ > 0.85


def test_default_cs_follow_the_targets_units():
    X, y = curve()
    plain, large = SVRCV(Cs=4, gammas=3).fit(X, y), SVRCV(Cs=4, gammas=3, epsilon=100).fit(X, 1000 * y)
    np.testing.assert_allclose(large.Cs_, 1000 * plain.Cs_)
    assert (len(plain.Cs_), len(plain.gammas_)) == (4, 3)
    assert large.best_score_ == pytest.approx(plain.best_score_, abs=0.01) and plain.best_score_ > 0.8


def test_max_time_keeps_the_best_so_far(monkeypatch):
    scored = []

    def accuracy(model, X, y):
        scored.append(model)
        return model.score(X, y)

    started = []  # the search's clock jumps after one gamma; the refit's stands still
    monkeypatch.setattr(
        Monitor, "elapsed", lambda self: started.append(self) or 9 * (self is started[0]) * (len(scored) >= 6)
    )
    with pytest.warns(ConvergenceWarning, match="3 of 6 candidates scored"):
        search = SVCCV(Cs=CS, gammas=GAMMAS, cv=2, scoring=accuracy, max_time=5).fit(*blobs())
    assert search.best_score_ == np.nanmax(search.cv_results_["mean_test_score"]) and search.certificate_.optimal


def test_no_time_at_all():
    with pytest.warns(ConvergenceWarning) as caught:
        search = SVCCV(max_time=0).fit(*blobs())
    assert "0 of 36 candidates" in str(caught[-1].message)
    assert np.isnan(search.best_score_) and search.certificate_.status == "max_time"
    assert plot.heat_map(search).get_title() == "No candidate scored"


def test_unfinished_fits_are_warned_of():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=2, gammas=2, cv=2, max_iter=2).fit(*blobs())
    assert "short of their optimum" in str(caught[-1].message)


@pytest.mark.parametrize("rows", [100, 600], ids=["one thread", "threads"])
def test_an_interrupt_leaves_it_as_it_was(rows, monkeypatch):
    X, y = blobs(rows)
    fresh, fitted = SVCCV(Cs=2, gammas=2, n_jobs=2), SVCCV(Cs=2, gammas=2, n_jobs=2).fit(X, y)
    before = dict(vars(fitted))

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("widemargin._tuning.sweep.HeldOutScorer", interrupted)
    for search in (fresh, fitted):
        with pytest.raises(KeyboardInterrupt):
            search.fit(X[:, :2], y)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert vars(fresh) == fresh.get_params() and all(vars(fitted)[name] is before[name] for name in before)


@pytest.mark.parametrize("columns", [4, 60])
def test_threads_change_nothing(columns):
    X, y = curve(600, columns)
    one, many = (SVRCV(Cs=2, gammas=2, cv=3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 4))
    np.testing.assert_array_equal(one.cv_results_["mean_test_score"], many.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(one.predict(X), many.predict(X))


def test_inspection_and_progress(capsys):
    X, y = blobs()
    search = SVCCV(Cs=3, gammas=3, verbose=True).fit(X, y)
    assert "100%" in capsys.readouterr().err
    model = SVC(**search.best_params_).fit(X, y)
    assert type(search.best_estimator_) is SVC and search.certificate_ == model.certificate_
    np.testing.assert_array_equal(search.decision_function(X), model.decision_function(X))
    assert certify(search, X, y).optimal
    assert str(diagnose(search, X, y)) == str(diagnose(model, X, y))
    assert str(explain(search, X[:2])) == str(explain(model, X[:2]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        *(({"Cs": bad}, "'Cs' parameter") for bad in ([], [0.0], [[1.0]], 0, 1.5, None)),
        *(({"gammas": bad}, "'gammas' parameter") for bad in (["scale"], [-1], [np.nan])),
        ({"scoring": ["accuracy", "f1"]}, "'scoring' parameter"),
        ({"scoring": "acuracy"}, "not a valid scoring"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0, 500], [1])]}, "row numbers"),
        ({"cv": selection.GroupKFold()}, "groups"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**parameters).fit(*blobs())


def test_heat_map():
    model = make_pipeline(StandardScaler(), SVCCV(Cs=CS, gammas=GAMMAS)).fit(*blobs())
    search, ax = model[-1], plot.heat_map(model)
    Cs, gammas = ([float(label.get_text()) for label in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis))
    assert (Cs, gammas) == (sorted(CS), sorted(GAMMAS))
    for candidate, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True):
        assert ax.images[0].get_array()[gammas.index(candidate["gamma"]), Cs.index(candidate["C"])] == score
    assert ax.patches[0].get_xy() == (Cs.index(search.C_) - 0.5, gammas.index(search.gamma_) - 0.5)
    assert plot.heat_map(SVRCV(kernel="linear").fit(*curve())).images[0].get_array().shape == (1, 6)
    with pytest.raises(TypeError, match="SVCCV or SVRCV"):
        plot.heat_map(SVC())
    with pytest.raises(NotFittedError):
        plot.heat_map(SVCCV())


# One check sets a max_iter that is too low for this tolerance.
@pytest.mark.filterwarnings("ignore:.*(max_iter=1000|short of their optimum)")
@parametrize_with_checks([kind(Cs=2, gammas=2, cv=2, tol=1e-10) for kind in (SVCCV, SVRCV)])
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_groups_are_routed_to_the_splitter(search):
    (X, y), groups = blobs(90), np.arange(90) % 9
    inner, outer = selection.GroupKFold(3), selection.GroupKFold(2)
    model = search(Cs=[1], gammas=[0.1], cv=inner)
    expected = [
        clone(model).fit(X[rows], y[rows], groups=groups[rows]).best_score_ for rows, _ in outer.split(X, y, groups)
    ]

    def fitted(model, **params):
        found = selection.cross_validate(
            model, X, y, cv=outer, params={"groups": groups, **params}, return_estimator=True
        )
        return found["estimator"]

    with config_context(enable_metadata_routing=True):
        assert [one.best_score_ for one in fitted(model)] == expected
        assert [one[-1].best_score_ for one in fitted(make_pipeline(model))] == expected
        weighted = clone(model).set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        assert [one.best_score_ for one in fitted(weighted, sample_weight=np.ones(90))] == expected
        renamed = clone(model).set_fit_request(groups="sites")
        assert [one.best_score_ for one in fitted(renamed, sites=groups)] == expected
        # Groups that only the outer splitter wants are no error, and never reach the inner one, which would warn.
        with warnings.catch_warnings(action="error"):
            assert [one.n_splits_ for one in fitted(clone(model).set_params(cv=2))] == [2, 2]


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
@pytest.mark.parametrize("kernel", [lambda A, B: A @ B.T, "linear", "cosine", kernels.RBF(gamma=0.5)])
def test_gammas_that_cannot_be_searched_are_warned_of(search, kernel):
    X, y = blobs(40)
    for gammas in ([0.1, 1], np.array([0.1, 1]), 3):
        with pytest.warns(UserWarning, match="gammas=.* is ignored"):
            assert search(Cs=[1], gammas=gammas, kernel=kernel, cv=2).fit(X, y).gamma_ is None
    with warnings.catch_warnings(action="error"):
        search(Cs=[1], kernel=kernel, cv=2).fit(X, y)
