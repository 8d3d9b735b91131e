"""The process-wide pool of threads.

`ThreadPoolExecutor` refuses work once the main thread has ended, though other threads may go on fitting for long
after. This pool's threads are daemons, and it has no lock that a fork could leave held.
"""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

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
    """Keep the main thread, the only one that hears Ctrl-C, out of work that would delay or swallow it."""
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
    # The thread is idle before the caller wakes, so that the caller's next job finds it and starts no other.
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
