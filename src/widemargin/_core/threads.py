"""Threads for loops that release the GIL, and what keeps them safe in a fork.

Numba's own `parallel=True` is unsafe after a fork and under concurrent calls, so work runs on one process-wide pool.
`ThreadPoolExecutor` refuses work once the main thread has ended, so the pool is our own: its threads are daemons, and
it has no lock that a fork could leave held. The calling thread always works too, so a busy pool cannot block a fit.
"""

import atexit
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_Inbox = SimpleQueue[tuple[Future[Any], Callable[[], Any]]]

_idle: list[_Inbox] = []
_running: set[Future[Any]] = set()


def submit(work: Callable[[], Result]) -> Future[Result]:
    """Start `work` on an idle thread or a new one. Where no thread may be started, it comes back cancelled."""
    future: Future[Result] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        try:
            threading.Thread(target=_serve, args=(inbox,), name="widemargin", daemon=True).start()
        except RuntimeError:  # a limit on threads, or an interpreter that is shutting down
            future.cancel()
            return future
    inbox.put((future, work))
    return future


def run_interruptibly(work: Callable[[], Result]) -> Result:
    """Keep the main thread, the only one that receives Ctrl-C, out of work that would delay or swallow it."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    future = submit(work)
    return work() if future.cancelled() else future.result()


def _serve(inbox: _Inbox) -> None:
    while True:
        _run(inbox, *inbox.get())


def _run(inbox: _Inbox, future: Future[Result], work: Callable[[], Result]) -> None:
    if not future.set_running_or_notify_cancel():
        _idle.append(inbox)
        return
    _running.add(future)
    try:
        announce = partial(future.set_result, work())
    except BaseException as failure:
        announce = partial(future.set_exception, failure)
    _running.discard(future)
    # The thread is idle before the caller wakes, so that the caller's next task finds it and starts no other.
    _idle.append(inbox)
    announce()


@atexit.register
def _finish_running_work() -> None:
    """Work that Ctrl-C has abandoned may be inside LLVM, which crashes if the process is torn down around it."""
    for future in _running.copy():
        with suppress(KeyboardInterrupt):
            future.exception()


def _forget_threads() -> None:
    _idle.clear()
    _running.clear()


if hasattr(os, "register_at_fork"):
    # A child inherits the pool's bookkeeping but none of its threads.
    os.register_at_fork(after_in_child=_forget_threads)


_MOST_THREADS = 512


@cache
def _machine_cores() -> int:
    from joblib import cpu_count  # knows affinity masks and container quotas

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Translate `n_jobs`: None and -1 are all usable cores, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, _MOST_THREADS)
    cores = _machine_cores()
    # joblib's workers are told their share of the machine through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit() and int(share) > 0:
        cores = min(cores, int(share))
    return max(1, cores + 1 + (n_jobs or -1))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
# A *hold* is one open `one_blas_thread` block: its thread's identity, and the one limit that all the holds share.
_blas_holds: list[tuple[int, Any]] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's rounding independent of the cores, and its threads out of the way of ours.

    The limit is process-wide, so concurrent fits share it: the first sets it and the last lifts it.
    """
    with _blas_lock:
        hold = threading.get_ident(), _blas_holds[0][1] if _blas_holds else _blas().limit(limits=1)
        _blas_holds.append(hold)
        if len(_blas_holds) == 1:
            _let_any_thread_limit_blas()
    try:
        yield
    finally:
        with _blas_lock:
            _end_blas_hold(hold)


def _end_blas_hold(hold: tuple[int, Any]) -> None:
    _blas_holds.remove(hold)
    if not _blas_holds:
        hold[1].restore_original_limits()
        _let_any_thread_limit_blas()


def _end_other_threads_holds() -> None:
    """Those threads do not exist in the child of a fork, whose BLAS would stay on one thread for good."""
    _blas_lock.release()
    for hold in [hold for hold in _blas_holds if hold[0] != threading.get_ident()]:
        _end_blas_hold(hold)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_blas_lock.acquire, after_in_parent=_blas_lock.release, after_in_child=_end_other_threads_holds
    )


def _let_any_thread_limit_blas() -> None:
    """threadpoolctl ignores all threads but the one that set a limit, until that one leaves a `with` block."""
    with _blas().limit(limits=None):
        pass


class ThreadGroup:
    """A number of threads that work on one task, and stop together if one of them fails."""

    def __init__(self, size: int, cancelled: threading.Event | None = None) -> None:
        self.size = size
        self._cancelled = cancelled

    def check(self) -> None:
        """Raise CancelledError if another thread has failed or been interrupted."""
        if self._cancelled is not None and self._cancelled.is_set():
            raise CancelledError

    def share(self, work: Callable[[], object], most: int) -> None:
        """Run `work` on up to `most` threads at once. Each call must take pieces until none is left."""
        self.check()
        helpers = [submit(work) for _ in range(min(self.size, most) - 1)]
        try:
            work()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
        for helper in started:
            helper.result()

    def map(self, task: Callable[[Item, "ThreadGroup"], Result], items: Sequence[Item], at_once: int) -> list[Result]:
        """Run `task` on every item, `at_once` at a time, dividing the threads between them."""
        lanes = min(at_once, self.size, len(items))
        if lanes <= 1:
            return [task(item, self) for item in items]
        cancelled = self._cancelled or threading.Event()
        part = ThreadGroup(self.size // lanes, cancelled)
        tickets = itertools.count()
        results: dict[int, Result] = {}
        failures: list[BaseException] = []

        def work() -> None:
            try:
                while (index := next(tickets)) < len(items):
                    part.check()
                    results[index] = task(items[index], part)
            except BaseException as failure:
                failures.append(failure)
                cancelled.set()

        try:
            helpers = [submit(work) for _ in range(lanes - 1)]
            work()
            wait([helper for helper in helpers if not helper.cancel()])
        except BaseException:
            cancelled.set()
            raise
        if failures:
            raise failures[0]
        return [results[index] for index in range(len(items))]


ONE_THREAD = ThreadGroup(1)


# In Python 3.11, `cached_property` holds one lock for all instances, and a fork while it computes hangs the child.
if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
