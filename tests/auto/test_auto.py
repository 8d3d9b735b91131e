"""AutoSVC and AutoSVR, as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_absolute_error, recall_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm
from widemargin._auto import base, kernel_learning


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(kernel_learning, "_FEWEST_STEPS", 8)


def table(count, seed=0):
    """The label is set by a threshold on a heavy-tailed column, and by a category."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"c{seed}-{k}" for k in range(count)],
            "spend": rng.lognormal(8, 2, count),
            "noise": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
            "plan": rng.choice(np.array(["basic", "plus", "pro", None], object), count),
            "region": pd.Categorical(rng.choice([10, 20, 30], count)),
            "visits": pd.array(rng.choice(np.array([1, 2, 3, None], object), count), "Int64"),
            "joined": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(rng.integers(900, size=count), "D"),
            "wait": pd.to_timedelta(rng.integers(60, size=count), "s"),
            "active": rng.random(count) < 0.5,
        },
        index=rng.permutation(count) + 1000,
    )
    return frame, np.where((frame.spend > 2000) & (frame.plan != "pro"), "leaves", "stays")


@pytest.fixture(scope="module")
def fitted():
    X, y = table(400)
    return wm.AutoSVC(probability=True, random_state=0).fit(X, y), X, y


def test_a_raw_frame_is_learnt_and_left_as_it_was(fitted):
    model, X, _ = fitted
    pd.testing.assert_frame_equal(X, table(400)[0])
    assert model.score(*table(1000, seed=1)) > 0.98
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert importances.sum() == pytest.approx(1) and importances["customer_id"] == 0
    assert importances[["spend", "plan"]].sum() > 0.85
    assert "RBF(gamma=" in repr(model.kernel_) and "Laplacian(gamma=" in repr(model.kernel_)


def test_it_is_one_svm_that_can_be_inspected(fitted):
    model, X, y = fitted
    assert model.certificate_.optimal and wm.certify(model, X, y).optimal
    assert wm.certify(model, X, y[::-1]).status != "optimal"
    assert not wm.diagnose(model, X, y).kkt.failed
    explained = wm.explain(model, X[:3], top=None)
    sums = [each.intercept + each.contributions.sum() for each in explained]
    np.testing.assert_allclose(sums, model.decision_function(X[:3]), atol=1e-6)
    assert model.best_score_ == pytest.approx(np.mean(model.cv_predictions_ == y))


def test_it_survives_saving_and_pickling(fitted, tmp_path):
    model, X, _ = fitted
    wm.save(model, tmp_path / "auto.wm")
    for copy in (wm.load(tmp_path / "auto.wm"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
        np.testing.assert_array_equal(copy.cv_scores_, model.cv_scores_)
        assert (copy.kernel_, copy.C_, copy.best_score_) == (model.kernel_, model.C_, model.best_score_)


def test_new_rows_may_have_unseen_categories_and_gaps_but_not_other_columns(fitted):
    model, X, _ = fitted
    new = X[:4].assign(plan="gold", spend=[None, 1, 1e30, np.nan], joined="2021-03-04")
    assert np.isfinite(model.decision_function(new)).all()
    with pytest.raises(ValueError, match="'spend' held numbers in training"):
        model.predict(X[:2].assign(spend="a lot"))
    with pytest.raises(ValueError, match="spend"):
        model.predict(X.drop(columns="spend"))


def test_the_seed_decides_the_result_and_the_threads_do_not(few_steps):
    X, y = table(300)
    first, second, other = (
        wm.AutoSVC(random_state=seed, n_jobs=jobs).fit(X, y).decision_function(X)
        for seed, jobs in ((3, 1), (3, 2), (4, 2))
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_it_beats_a_tuned_rbf_among_columns_of_noise():
    X, y = make_friedman1(1300, n_features=20, noise=0.5, random_state=0)
    auto = wm.AutoSVR(random_state=0).fit(X[:300], y[:300])
    plain = make_pipeline(StandardScaler(), wm.SVRCV(Cs=3, gammas=3)).fit(X[:300], y[:300])
    assert 1 - auto.score(X[300:], y[300:]) < 0.3 * (1 - plain.score(X[300:], y[300:]))
    assert set(np.argsort(auto.feature_importances_)[-5:]) == {0, 1, 2, 3, 4}


def test_a_regression_follows_the_units_of_its_target(few_steps):
    X, y = make_friedman1(200, noise=0.5, random_state=0)
    plain = wm.AutoSVR(random_state=0).fit(X, y)
    for factor, shift in ((2.0**-30, 0), (2.0**20, 2.0**33)):
        model = wm.AutoSVR(random_state=0).fit(X, factor * y + shift)
        assert wm.certify(model, X, factor * y + shift).optimal
        assert (model.C_, model.epsilon_) == pytest.approx((factor * plain.C_, factor * plain.epsilon_), rel=1e-3)
        np.testing.assert_allclose((model.predict(X) - shift) / factor, plain.predict(X), atol=0.01 * y.std())


def test_the_scoring_and_the_splitter_are_the_users(few_steps):
    X, y = make_friedman1(200, noise=0.5, random_state=0)
    model = wm.AutoSVR(scoring="neg_mean_absolute_error", cv=KFold(4), random_state=0).fit(X, y)
    assert model.best_score_ == pytest.approx(-mean_absolute_error(y, model.cv_predictions_))
    assert model.score(X, y) == pytest.approx(-mean_absolute_error(y, model.predict(X)))
    once = wm.AutoSVR(cv=ShuffleSplit(1, test_size=50, random_state=0)).fit(X, y)
    assert np.isfinite(once.cv_scores_).sum() == once.cv_predictions_.count() == 50
    assert wm.AutoSVC(scoring="neg_log_loss", probability=True).fit(X, y > 14).best_score_ < 0


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_are_held_out_whole(cv, few_steps):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 6)
    X, y = rng.normal(size=(40, 4))[groups] + rng.normal(size=(240, 4)) / 100, rng.normal(size=40)[groups]
    assert wm.AutoSVR(random_state=0).fit(X, y).best_score_ > 0.5
    assert wm.AutoSVR(cv=cv, random_state=0).fit(X, y, groups=[f"g{k}" for k in groups]).best_score_ < 0.2


def test_rows_without_weight_change_nothing(few_steps):
    X, y = make_friedman1(150, noise=0.5, random_state=0)
    weights = np.r_[np.ones(100), np.zeros(50)]
    spoilt = wm.AutoSVR(random_state=0).fit(
        X * np.where(weights, 1, 1e6)[:, None], y / (weights + 1e-6 * (1 - weights)), weights
    )
    clean = wm.AutoSVR(random_state=0).fit(X[:100], y[:100])
    assert spoilt.kernel_ == clean.kernel_ and np.isnan(spoilt.cv_scores_[100:]).all()
    np.testing.assert_allclose(spoilt.predict(X), clean.predict(X), atol=0.01)


def test_class_weights_favour_the_rare_class(few_steps):
    rng = np.random.default_rng(0)
    y = rng.random(2400) < 0.08
    X = rng.normal(size=(2400, 2)) + y[:, None] * 0.8
    plain, balanced = (
        recall_score(y[400:], wm.AutoSVC(class_weight=kind, random_state=0).fit(X[:400], y[:400]).predict(X[400:]))
        for kind in (None, "balanced")
    )
    assert balanced > plain + 0.3


def test_many_rows_are_searched_on_a_sample_and_all_are_fitted(monkeypatch, few_steps):
    monkeypatch.setattr(base, "_MOST_SEARCHED_ROWS", 100)
    X, y = table(300)
    for cv in (None, KFold(3)):
        model = wm.AutoSVC(cv=cv, random_state=0).fit(X, y)
        assert model.cv_predictions_.count() == 100 and np.mean(model.cv_predictions_ == y) > 0.8
        assert wm.certify(model, X, y).optimal


@pytest.mark.parametrize("form", ["sparse", "dense", "text"])
def test_wide_rows_get_a_plain_kernel(form):
    rng = np.random.default_rng(0)
    y = np.arange(160) % 2
    words = np.column_stack([y, 2 + rng.integers(400, size=(160, 6))])
    X = sp.csr_array((np.ones(words.size), (np.repeat(np.arange(160), 7), words.ravel())), (160, 2**20))
    if form == "dense":
        X = X[:, :402].toarray()
        X[:, :2] *= rng.uniform(1, 2, (160, 2))
    elif form == "text":
        X = pd.DataFrame({"flag": rng.random(160) < 0.5, "note": [" ".join(f"w{k}" for k in row) for row in words]})
    model = wm.AutoSVC(random_state=0).fit(X, y)
    assert type(model.kernel_) is wm.kernels.RBF and model.best_score_ > 0.9
    assert len(model.feature_importances_) == X.shape[1] and model.feature_importances_.argmax() in (0, 1)
    assert wm.AutoSVR(random_state=0).fit(X, 1000.0 * y).best_score_ > 0.3


def test_out_of_time_it_warns_and_still_fits_a_model():
    X, y = table(300)
    with pytest.warns(ConvergenceWarning, match="ended early"):
        model = wm.AutoSVC(max_time=0, random_state=0).fit(X, y)
    assert model.certificate_.optimal and model.score(X, y) > 0.8 and np.isnan(model.best_score_)


def test_verbose_shows_each_stage(capsys, few_steps):
    wm.AutoSVC(verbose=True).fit(*table(60))
    shown = capsys.readouterr()
    assert not shown.out and "kernel learnt" in shown.err and "done" in shown.err and "optimal" in shown.err


def test_a_running_number_is_left_out_with_a_warning_unless_it_is_a_float(few_steps):
    X, y = pd.DataFrame({"k": np.arange(60), "z": np.sin(np.arange(60) ** 2)}), np.arange(60) < 30
    with pytest.warns(UserWarning, match="'k' is left out"):
        assert wm.AutoSVC().fit(X, y).feature_importances_[0] == 0
    assert wm.AutoSVC().fit(X.astype(float), y).feature_importances_[0] > 0.5


def test_a_refit_forgets_the_old_importances_and_a_failed_one_keeps_the_model(few_steps):
    X, y = make_friedman1(60, random_state=0)
    model = wm.AutoSVR(random_state=0).fit(X, y)
    assert len(model.feature_importances_) == 10
    assert len(model.fit(X[:, :3], y).feature_importances_) == 3
    before = model.predict(X[:, :3])
    with pytest.raises(ValueError, match="needs four rows"):
        model.fit(X[:3], y[:3])
    np.testing.assert_array_equal(model.predict(X[:, :3]), before)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (pd.DataFrame({"a": ["x"] * 8}), {}, "No column is left.*Convert"),
        (pd.DataFrame(np.eye(8)[:, :2], columns=["a", "a"]), {}, "two columns named 'a'"),
        (np.eye(8), {"groups": [1, 2]}, "groups must name a group for each of the 8 rows"),
        (np.eye(8), {"groups": [1] * 8}, "at least two groups"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        wm.AutoSVC().fit(X, np.arange(8) % 2, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"cv": 1}, "2 or more folds"), ({"cv": 0}, "2 or more folds"), ({"scoring": "neg_log_loss"}, "probability=True")],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        wm.AutoSVC(**options).fit(np.eye(8), np.arange(8) % 2)


def test_a_column_of_lists_is_named():
    with pytest.raises(TypeError, match="'tags' holds an unhashable"):
        wm.AutoSVC().fit(pd.DataFrame({"tags": [[k] for k in range(8)]}), np.arange(8) % 2)


SPELLINGS = {
    "numerals": lambda X: X.assign(size=X["size"].astype(str)),
    "marked gaps": lambda X: X.assign(count=[" ?" if np.isnan(k) else f"{k:.0f}" for k in X["count"]]),
    "dates as text": lambda X: X.assign(day=X["day"].dt.strftime("%Y-%m-%d")),
    "dates as objects": lambda X: X.assign(day=X["day"].dt.date),
    "periods": lambda X: X.assign(day=X["day"].dt.to_period("D")),
    "mixed names": lambda X: X.rename(columns={"size": 0}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_of_a_table_gives_the_same_model(spelling, few_steps):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=60).round(3),
            "count": np.r_[np.nan, rng.integers(500, size=59)],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=60), "D"),
            "code": rng.choice(["01", "02", "07"], 60),
        }
    )
    y, other = X["size"] + X["day"].dt.year, SPELLINGS[spelling](X)
    clean, model = (wm.AutoSVR(random_state=0).fit(rows, y) for rows in (X, other))
    assert list(model._preparation.schema.values()) == ["number", "number", "date", "text"]
    np.testing.assert_array_equal(model.predict(other), clean.predict(X))


@pytest.mark.parametrize("weight", [2.0**-200, 2.0**200])
def test_the_unit_of_the_weights_changes_nothing(weight, few_steps):
    X, y = make_friedman1(60, random_state=0)
    plain, model = (wm.AutoSVR(random_state=0).fit(X, y, np.full(60, each)) for each in (1, weight))
    np.testing.assert_allclose(model.predict(X), plain.predict(X), atol=0.01)


@pytest.mark.parametrize("container", [list, tuple])
def test_mixed_rows_keep_their_numbers(container, few_steps):
    rows = container((k * k % 101, "ab"[k % 2]) for k in range(40))
    assert wm.AutoSVR(random_state=0).fit(rows, [row[0] for row in rows]).best_score_ > 0.9


def test_a_class_may_weigh_nothing(few_steps):
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, 2)) + 9 * y[:, None]
    model = wm.AutoSVC(class_weight={0: 0}, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X)[y > 0], y[y > 0])
    assert 0 not in model.predict(X) and wm.certify(model, X, y).optimal
    assert model.cv_scores_.shape == model.decision_function(X).shape


def test_an_interrupted_fit_keeps_the_old_model(monkeypatch, few_steps):
    def interrupt(*_):
        raise KeyboardInterrupt

    X, y = make_friedman1(60, random_state=0)
    model = wm.AutoSVR(random_state=0).fit(X, y)
    before = model.predict(X)
    monkeypatch.setattr(kernel_learning, "loss_gradient", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_the_plots_draw_it(few_steps):
    from matplotlib.figure import Figure

    X, y = table(80)
    X = X[["spend", "region"]].astype(float)
    model, ax = wm.AutoSVC(random_state=0).fit(X, y), Figure().subplots()
    wm.plot.decision_boundary(model, X, y, ax=ax)
    assert ax.get_xlabel() == "spend" and ax.collections


def cannot_apply(estimator):
    reason = "repeating a row changes the random batches and folds"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks([wm.AutoSVC(cv=2), wm.AutoSVR(cv=2)], expected_failed_checks=cannot_apply)
def test_the_common_checks(estimator, check, few_steps):
    check(clone(estimator))
