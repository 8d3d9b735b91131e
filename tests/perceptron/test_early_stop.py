"""`Perceptron(tol=...)` stops where scikit-learn's does."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from widemargin import Perceptron


def overlapping(rows, classes):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    return random.normal(size=(classes, 6))[y] / 2 + random.normal(size=(rows, 6)), y, random.uniform(0.5, 2, rows)


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize(("rows", "classes"), [(200, 2), (200, 4), (2500, 3)])
@pytest.mark.parametrize("rule", [{"tol": 1e-3}, {"tol": 0.0, "n_iter_no_change": 9}, {"tol": 0.2, "eta0": 3.0}])
def test_the_model_is_scikit_learns(form, rows, classes, rule):
    X, y, weights = overlapping(rows, classes)
    theirs = linear_model.Perceptron(shuffle=False, **rule).fit(X, y, sample_weight=weights)
    with warnings.catch_warnings(action="error"):
        ours = Perceptron(shuffle=False, form=form, **rule).fit(X, y, weights)
    assert ours.n_iter_ == theirs.n_iter_ < 100 and not ours.converged_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)


def test_a_class_that_stopped_early_is_not_converged_when_the_others_end_clean():
    X, y = [[0], [0], [10], [11], [-30]], [0, 1, 1, 1, 2]
    model = Perceptron(shuffle=False, tol=1e-3).fit(X, y)
    assert not model.converged_
    assert Perceptron(shuffle=False, tol=1e-3).fit([[-1], [1]], [0, 1]).converged_


@pytest.mark.parametrize("tol", [None, 1e-3])
def test_running_out_of_passes_names_the_rule(tol):
    with pytest.warns(ConvergenceWarning, match="tol.*n_iter_no_change"):
        Perceptron(max_iter=3, tol=tol).fit(*overlapping(200, 2))


@pytest.mark.parametrize("bad", [{"tol": -1.0}, {"tol": np.nan}, {"n_iter_no_change": 0}, {"n_iter_no_change": 2.5}])
def test_a_bad_rule_is_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Perceptron(**bad).fit(*overlapping(20, 2))


def test_a_pickle_without_the_rule_takes_the_defaults():
    model = Perceptron(shuffle=False)
    del model.tol, model.n_iter_no_change
    opened = pickle.loads(pickle.dumps(model))
    assert opened.get_params() == Perceptron(shuffle=False).get_params()
    assert_array_equal(opened.fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).coef_, [[1, 1]])
