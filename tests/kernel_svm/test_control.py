"""Threads, processes, limits, callbacks and interruption."""

import _thread
import io
import itertools
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, certify

X, y = blobs(2500, 8)


def fitted_scores(n_jobs=2):
    return SVC(n_jobs=n_jobs).fit(X, y).decision_function(X)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        ((X, y), {}),
        (blobs(2000, 60), {"cache_size": 2}),
        (blobs(2400, 60, 4), {"cache_size": 12, "probability": True, "random_state": 0}),
        (mostly_zeros(2000), {"kernel": "poly"}),
    ],
)
def test_the_number_of_threads_changes_no_bit(data, settings):
    first, *others = (SVC(n_jobs=n_jobs, **settings).fit(*data) for n_jobs in (1, 3, 16))
    for model in others:
        assert model.certificate_ == first.certificate_
        assert_array_equal(model.dual_coef_, first.dual_coef_)
        assert_array_equal(model.probA_, first.probA_)
        assert_array_equal(model.decision_function(data[0]), first.decision_function(data[0]))


def test_concurrent_fits():
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(fitted_scores, [1, 2, 3, 4]):
            assert_array_equal(scores, fitted_scores())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = fitted_scores()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitted_scores).get(timeout=120), expected)


def test_grid_search_in_processes_and_pickling():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-4, 1]}, cv=2, n_jobs=2)
    model = search.fit(X[:301], y[:301]).best_estimator_
    scores, copy = model.decision_function(X), pickle.loads(pickle.dumps(model))
    assert search.best_params_ == {"svc__C": 1}
    assert_array_equal(copy.decision_function(X), scores)
    assert copy[-1].certificate_ == model[-1].certificate_


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"max_iter": 300}, "max_iter"),
        ({"max_time": 0}, "max_time"),
        ({"callback": lambda p: p.iteration > 500}, "callback"),
    ],
)
def test_an_early_stop_warns_and_has_a_true_certificate(settings, status):
    with pytest.warns(ConvergenceWarning, match=status):
        model = SVC(C=10, **settings).fit(X, y)
    own, audit = model.certificate_, certify(model, X, y)
    assert (own.status, own.optimal, model.fit_status_, audit.status) == (status, False, 1, "not_optimal")
    assert_allclose([own.primal, own.dual, own.kkt_violation], [audit.primal, audit.dual, audit.kkt_violation], 1e-6)
    assert model.n_iter_[0] == 300 or status != "max_iter"


@pytest.mark.parametrize("rows", [200, 2500])
def test_the_callback_sees_the_gap_close(rows):
    seen = []
    certificate = SVC(callback=seen.append).fit(X[:rows], y[:rows]).certificate_
    assert len(seen) > 2 and seen[0].classes == (0, 1)
    assert all(earlier.iteration < later.iteration for earlier, later in itertools.pairwise(seen))
    assert_allclose([seen[-1].primal, seen[-1].dual], [certificate.primal, certificate.dual], rtol=1e-5)


def test_verbose_draws_on_standard_error(capsys):
    SVC(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert out == "" and "100%" in err and err.strip().endswith("optimal")


@pytest.fixture
def hears_ctrl_c():
    """A test run that is started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def wait_until_no_thread_works():
    """If one works on, the test's time limit ends the wait."""
    while True:
        used = time.process_time()
        time.sleep(0.2)
        if time.process_time() - used < 0.01:
            return


@pytest.mark.parametrize("classes", [2, 6])
def test_ctrl_c_stops_every_thread_and_leaves_no_model(classes, hears_ctrl_c):
    rounds = []

    def interrupt_once(progress):
        rounds.append(progress.classes)
        if len(rounds) == 1:
            _thread.interrupt_main()

    # Unlike a real Ctrl-C, this one would not wake a main thread that was waiting for the compiler.
    SVC().fit(*blobs(6000, 8, classes))
    model = SVC(callback=interrupt_once, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*blobs(6000, 8, classes))
    wait_until_no_thread_works()
    assert len(set(rounds)) <= 4 and not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_of_many_small_pairs(n_jobs, hears_ctrl_c):
    """A callback changes how small pairs are solved, so the progress bar tells that the fit is under way."""
    ctrl_c = threading.Timer(0.05, _thread.interrupt_main)

    class Screen(io.StringIO):
        def write(self, text):
            if not self.tell():
                ctrl_c.start()
            return super().write(text)

    model = SVC(C=100, verbose=True, n_jobs=n_jobs)
    with redirect_stderr(Screen()) as screen, pytest.raises(KeyboardInterrupt):
        try:
            model.fit(*blobs(300 * 60, 8, classes=300))
        finally:
            ctrl_c.cancel()
    wait_until_no_thread_works()
    last_share = re.findall(r"(\d+)%", screen.getvalue())[-1]
    assert int(last_share) < 50 and not hasattr(model, "n_features_in_")
    assert model.fit(*blobs(200, classes=5)).certificate_.optimal


@pytest.mark.parametrize("classes", [2, 3])
def test_warm_start(classes):
    X, y = blobs(1200, classes=classes)
    model = SVC(warm_start=True, gamma=0.2, tol=1e-6).fit(X, y)
    cold_steps = model.n_iter_.sum()
    assert model.fit(X, y).n_iter_.sum() < cold_steps / 3
    for C, rows, labels in ((3, 1200, y), (0.1, 1200, y), (1, 700, y), (1, 1200, np.roll(y, 1)), (1, 1200, y + 1)):
        model.set_params(C=C).fit(X[:rows], labels[:rows])
        assert certify(model, X[:rows], labels[:rows]).optimal


def test_imports_are_lazy():
    script = """
import sys, widemargin
assert not {"sklearn", "numba", "numpy"} & set(sys.modules)
import sklearn.svm
before = set(sys.modules)
widemargin.SVC().fit([[0], [1]], [0, 1]).predict([[2]])
loaded = {name.split(".")[0] for name in set(sys.modules) - before}
assert not loaded & {"matplotlib", "pandas", "pyarrow", "typer", "rich", "jinja2", "dask", "cupy", "clarabel"}, loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True)
