"""Fits after the main thread has ended, after a fork, and in a process that lacks a stream or an installation."""

import io
import multiprocessing
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from samples import blobs
from threadpoolctl import threadpool_info

import widemargin
from widemargin import SVC, SVCCV, LinearSVC, Perceptron, load, save
from widemargin._core import threads

X, y = blobs(300)
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

LATE_WORK = """
import atexit, threading
import numpy as np
import widemargin

def work():
    X = np.random.default_rng(0).normal(size=(2500, 8))
    y = X[:, 0] > 0
    models = widemargin.SVC(n_jobs=2), widemargin.SVCCV(Cs=[1], gammas=[0.1], cv=2, n_jobs=2)
    scores = [model.fit(X, y).score(X, y) for model in models]
    print(min(scores) > 0.95, widemargin.qp.solve(np.eye(2), -np.ones(2), G=[[1, 1]], h=[1]).x.round(6))

threading.Thread(target=lambda: threading.main_thread().join() or work()).start()
atexit.register(work)
"""


def test_a_thread_that_outlives_the_main_one_and_an_exit_handler():
    run = subprocess.run([sys.executable, "-c", LATE_WORK], capture_output=True, text=True, timeout=280)
    assert run.stdout.splitlines() == ["True [0.5 0.5]"] * 2, run.stderr


def test_the_caller_works_alone_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    data = blobs(1200, classes=3)
    expected = SVC(n_jobs=1).fit(*data).decision_function(data[0])
    monkeypatch.setattr("widemargin._core.threads._idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert np.array_equal(SVC(n_jobs=4).fit(*data).decision_function(data[0]), expected)


@contextmanager
def paused_on_a_thread(work):
    """Run `work(pause)` on another thread, which stays inside `pause` until the block ends."""
    is_paused, may_go_on, parent = threading.Event(), threading.Event(), os.getpid()

    def pause():
        if os.getpid() == parent:
            is_paused.set()
            may_go_on.wait()

    thread = threading.Thread(target=work, args=(pause,))
    thread.start()
    try:
        assert is_paused.wait(200)
        yield
    finally:
        may_go_on.set()
        thread.join()


def holds_in_a_child(condition):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not condition()))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@forks
def test_a_fork_while_another_thread_makes_its_first_prediction():
    model, other = SVC().fit(X, y), SVC().fit(X, y)
    expected = SVC().fit(X, y).decision_function(X)

    def predict(pause):
        def pause_in_a_cached_property(frame, event, _):
            if (
                event == "call"
                and frame.f_back
                and frame.f_back.f_code.co_name == "__get__"
                and "widemargin" in frame.f_code.co_filename
            ):
                pause()

        sys.setprofile(pause_in_a_cached_property)
        model.decision_function(X)

    with paused_on_a_thread(predict):
        assert holds_in_a_child(lambda: all(np.array_equal(m.decision_function(X), expected) for m in (model, other)))


def test_no_module_has_the_cached_property_that_locks():
    sources = [path for path in Path(widemargin.__file__).parent.rglob("*.py") if path.name != "threads.py"]
    locking = re.compile(r"functools(\.| import .*)cached_property")
    assert [path.name for path in sources if locking.search(path.read_text("utf-8"))] == []


@forks
def test_a_fork_while_another_thread_scores():
    def search(scoring):
        return SVCCV(Cs=[1], gammas=[0.1], cv=2, scoring=scoring, n_jobs=1).fit(X, y).best_score_

    expected = search("accuracy")
    with paused_on_a_thread(lambda pause: search(lambda *_: pause() or 0.0)):
        assert holds_in_a_child(lambda: search("accuracy") == expected)


@forks
def test_a_fork_while_another_thread_limits_blas():
    def blas_threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    def hold_the_limit(pause):
        with threads.one_blas_thread():
            pause()

    def hold_the_lock(pause):
        threads._blas_lock.acquire()
        threading.Timer(0.3, threads._blas_lock.release).start()
        pause()

    expected, before = LinearSVC().fit(X, y).score(X, y), blas_threads()
    for work in (hold_the_limit, hold_the_lock):
        with paused_on_a_thread(work):
            assert holds_in_a_child(lambda: LinearSVC().fit(X, y).score(X, y) == expected and blas_threads() == before)


class Broken(io.StringIO):
    def write(self, _):
        raise BrokenPipeError


def closed():
    with io.StringIO() as stream:
        return stream


@pytest.mark.parametrize("stream", [None, closed(), Broken()], ids=["none", "closed", "broken"])
def test_verbose_needs_no_standard_error(stream, monkeypatch, capsys):
    rows, labels = [[0], [1], [2], [3]] * 2, [0, 0, 1, 1] * 2
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        for model in (SVC(C=10), LinearSVC(C=10), Perceptron(), SVCCV(Cs=[10], gammas=[1], cv=2)):
            assert model.set_params(verbose=True).fit(rows, labels).score(rows, labels) == 1
    assert capsys.readouterr().out == ""


def test_saving_needs_no_installation(tmp_path, monkeypatch):
    def not_installed(name):
        raise metadata.PackageNotFoundError(name)

    model = SVC().fit(X, y)
    assert metadata.version("widemargin") == widemargin.__version__
    monkeypatch.setattr(metadata, "distribution", not_installed)
    save(model, tmp_path / "model.wm")
    assert np.array_equal(load(tmp_path / "model.wm").decision_function(X), model.decision_function(X))
