"""Preparation, and the guesses behind it, without any file."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from widemargin import SVC, SVR
from widemargin._prepare import fitting, trial_fits
from widemargin._prepare.encoders import WORD, Categories, Dates, Numbers, Words
from widemargin._prepare.fitting import Examples, TrainingPlan, train
from widemargin._prepare.guessing import guess_role, guess_roles, guess_task
from widemargin._prepare.model import PreparedModel
from widemargin._prepare.preparation import ColumnPreparation, MatrixPreparation
from widemargin._prepare.splitting import folds, split
from widemargin._prepare.target import Target


def words(*cells):
    return pd.Series(cells, dtype=object)


def test_numbers_are_filled_standardised_and_marked():
    encoder = Numbers.fit("x", pd.Series([1, 2, np.nan, 3.0]))
    assert encoder.names == ["x", "x is missing"]
    np.testing.assert_allclose(encoder.transform(pd.Series([3, np.nan])), [[2**0.5, 0], [0, 1]], atol=1e-12)


def test_a_rare_flag_stays_zero_or_one():
    column = pd.Series([5.0] * 99 + [7.0])
    assert set(Numbers.fit("x", column).transform(column).ravel()) == {0, 1}


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_extreme_units_do_not_matter(unit):
    column = pd.Series([1.0, 2, 4])
    expected = Numbers.fit("x", column).transform(column)
    np.testing.assert_allclose(Numbers.fit("x", column * unit).transform(column * unit), expected)


def test_categories_ignore_case_and_spacing_and_cope_with_new_ones():
    encoder = Categories.fit("c", words("New York", "new  york ", "1", "1.0", None))
    assert encoder.names == ["c is missing", "c = 1", "c = new york"]
    new = words("NEW YORK", "01", "Paris", None)
    assert encoder.transform(new).toarray().tolist() == [[0, 0, 1], [0, 1, 0], [0, 0, 0], [1, 0, 0]]
    assert encoder.unknown(new).tolist() == ["Paris"]


def test_single_rows_among_many_categories_get_no_feature():
    assert Categories.fit("c", words("a", "a", *(f"x{k}" for k in range(20)))).levels == ["a"]


def test_dates_a_week_apart_share_their_weekday():
    column = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-08", "2024-03-06", None]))
    encoder = Dates.fit("d", column)
    features = pd.DataFrame(encoder.transform(column), columns=encoder.names)
    assert encoder.cycles == ["time of year", "day of week"]
    weekday = features["d: day of week (sine)"]
    assert weekday[0] == pytest.approx(weekday[1]) != weekday[2]
    assert features["d is missing"].tolist() == [0, 0, 0, 1]


def test_words_are_scikit_learns_tf_idf():
    texts = ["Win a prize, win!", "see you at noon", "a prize at noon", "你好"]
    expected = TfidfVectorizer(token_pattern=WORD, sublinear_tf=True).fit_transform(texts)
    encoder = Words.fit("t", words(*texts))
    np.testing.assert_allclose(encoder.transform(words(*texts)).toarray(), expected.toarray())
    assert "你" in encoder.words
    assert Words.fit("t", words("!", None)).names == []


def test_wide_rows_stay_sparse_whatever_their_indices():
    matrix = sp.csr_matrix((np.arange(1.0, 11), np.arange(10) * 200_000_000, np.arange(11)), (10, 2_000_000_000))
    preparation = MatrixPreparation.fit(matrix)
    assert (preparation.transform(matrix) != sp.eye(10)).nnz == 0
    assert preparation.transform(sp.csr_matrix([[3.0, 4.0]])).toarray().tolist() == [[3] + [0] * 9]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", np.arange(50.0) / 2, "number"),
        ("x", np.arange(50.0), "ignored"),
        ("Year", np.arange(1970.0, 2020), "number"),
        ("price", np.arange(50.0) ** 2, "number"),
        ("paid", np.arange(50.0) ** 2, "number"),
        ("CustomerID", np.arange(50.0) ** 2, "ignored"),
        ("store_id", np.arange(50.0) % 4, "category"),
        ("x", np.ones(50), "ignored"),
        ("x", np.full(50, np.nan), "ignored"),
        ("x", ["yes", None] * 25, "category"),
        ("x", ["Yes", "yes"] * 25, "ignored"),
        ("x", [f"ab-{k}" for k in range(50)], "ignored"),
        ("x", [f"note number {k} here" for k in range(50)], "text"),
        ("x", ["less than an hour", "more than an hour"] * 25, "category"),
    ],
)
def test_roles(name, values, role):
    assert guess_role(name, pd.Series(values), "text" if isinstance(values, list) else "number").choice == role


def test_a_counter_is_kept_if_there_is_nothing_else():
    assert guess_roles(pd.DataFrame({"x": np.arange(50.0)}), {"x": "number"}, {})["x"].choice == "number"


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0.5, 1.5] * 5, "classification"),
        (np.arange(60) % 6, "classification"),
        (np.arange(600) % 30, "classification"),
        (np.random.default_rng(0).poisson(30, 600), "regression"),
        ([10, 25, 31, 47, 52, 68], "regression"),
        (np.arange(60) % 6 / 4, "regression"),
    ],
)
def test_tasks(values, task):
    assert guess_task("y", pd.Series(values, dtype=float), "number").choice == task


def test_labels_keep_their_commonest_spelling():
    column = words("007", "007", "7", "10", "2", None)
    target = Target.of_classes("y", column)
    assert target.labels == ["2", "007", "10"]
    assert target.read(words("7.0", "x", None)).tolist() == ["007", "x", ""]
    assert len(Target.of_classes("y", column, is_exact=True).labels) == 4


@pytest.mark.parametrize("seed", range(20))
def test_no_split_takes_a_class_away_from_training(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(6), [1, 2, 3, *rng.integers(1, 30, 3)])
    kept, held = split(len(labels), labels, 0.25, seed)
    assert sorted([*kept, *held]) == list(range(len(labels)))
    assert abs(len(held) - len(labels) / 4) <= 2
    for rows in [kept, *(rows for rows, _ in folds(len(labels), labels, 5, seed))]:
        assert len(set(labels[rows])) == 6


@pytest.fixture
def curve():
    x = np.random.default_rng(0).uniform(-3, 3, 120)
    examples = Examples(pd.DataFrame({"x": 1e4 * x}), 5e6 + 1e6 * np.sin(x), np.arange(2, 122))
    return TrainingPlan(SVR(), Target("y", "regression"), {"x": "number"}), examples


def test_nothing_is_learnt_from_the_scored_rows(curve, monkeypatch):
    seen, original = [], fitting.assess
    monkeypatch.setattr(fitting, "assess", lambda *arguments: seen.append(arguments) or original(*arguments))
    plan, examples = curve
    final = train(plan, examples)
    first, held, *_ = seen[0]
    others = ~examples.frame.index.isin(held.index)
    assert others.sum() == 90
    assert first.preparation.encoders[0].centre == pytest.approx(examples.frame.x[others].mean())
    assert first.target.centre == pytest.approx(examples.y[others].mean())
    assert (first.estimator.shape_fit_[0], final.estimator.shape_fit_[0]) == (90, 120)
    assert final.assessment["score"] > 0.95


def test_state_rebuilds_the_model_and_its_fingerprint_tells_other_rows(curve):
    plan, examples = curve
    model = train(plan, examples)
    copy = PreparedModel.from_state(model.to_state())
    np.testing.assert_array_equal(copy.predict(examples.frame), model.predict(examples.frame))
    assert copy.locate(examples.frame, examples.y, examples.lines).tolist() == list(range(120))
    assert copy.locate(examples.frame + 1, examples.y, examples.lines) is None
    assert copy.locate(examples.frame, examples.y + 1, examples.lines) is None
    assert copy.locate(examples.frame, examples.y, examples.lines + 1) is None


def test_each_feature_names_its_column():
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": words("x", "y", "x"), "c": [1.0, 2, 3]})
    preparation = ColumnPreparation.fit(frame, {"a": "number", "b": "category", "c": "ignored"})
    assert preparation.feature_columns == ["a", "a", "b", "b"]
    assert preparation.schema == {"a": "number", "b": "text"}


def test_advice_on_a_large_model_comes_from_a_sample(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 5)), np.arange(300) % 2
    model = SVC(gamma=100).fit(X, y)
    assert trial_fits.advise(model, X, y, 0)[0].startswith("gamma=100 is so large")
    monkeypatch.setattr(trial_fits, "_MOST_WORK", 1)
    monkeypatch.setattr(trial_fits, "_SAMPLE_ROWS", 100)
    assert trial_fits.advise(model, X, y, 0)[0].startswith("Judged on a sample of 100 rows: gamma=100")
