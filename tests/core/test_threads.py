"""Threads change no result, wait for each other only briefly, and leave BLAS as they found it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from samples import blobs
from threadpoolctl import threadpool_info, threadpool_limits

from widemargin import SVC, LinearSVC, certify
from widemargin._core import threads


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ({}, blobs(7000, 3)),  # working sets from a slice of the rows
        ({"C": 3e3, "gamma": 1}, blobs(1500, 3, classes=3)),  # Newton steps, on several threads
        ({"kernel": "linear"}, blobs(1800, 60, classes=3)),
    ],
    ids=["neighbourhoods", "ill-conditioned", "linear"],
)
def test_one_three_and_sixteen_threads_give_one_model(settings, data):
    first, *others = (SVC(n_jobs=count, **settings).fit(*data) for count in (1, 3, 16))
    assert certify(first, *data).optimal
    for other in others:
        assert np.array_equal(other.dual_coef_, first.dual_coef_) and np.array_equal(other.support_, first.support_)


def test_a_callback_may_use_another_model():
    X, y = blobs(1200, classes=4)
    other, scores = SVC().fit(X, y), []
    model = SVC(n_jobs=2, callback=lambda _: scores.append(other.score(X[:50], y[:50]))).fit(X, y)
    assert model.certificate_.optimal and len(scores) >= 6


def test_another_thread_can_limit_blas_after_a_fit():
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    before = blas_threads()
    LinearSVC().fit(*blobs())
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}
        first, second = threads.one_blas_thread(), threads.one_blas_thread()
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        pool.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before


def test_ctrl_c_while_the_threads_start_stops_those_that_have(monkeypatch):
    started, taken, submit, may_go_on = [], [], threads.submit, Event()

    def submit_and_interrupt(work):
        started.append(submit(work))
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "submit", submit_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        threads.ThreadGroup(2).map(lambda item, _: taken.append(item) or may_go_on.wait(), range(9), 2)
    may_go_on.set()
    started[0].result()
    assert len(taken) <= 1
