"""`--workers` and `--scheduler`: the flags, and the connection that they ask for."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer

WorkersFlag = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", min=1, max=512, help="Work on a local Dask cluster of this many processes."),
]
SchedulerFlag = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address.")
]
_CONNECTING_SECONDS = 10


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """A Dask client that joblib uses too, or None if neither flag was given."""
    if workers is None and scheduler is None:
        yield None
        return
    if workers is not None and scheduler is not None:
        raise ValueError("--workers starts a cluster and --scheduler joins one: pass one of them.")
    try:
        import distributed
    except ImportError:
        raise ValueError("--workers and --scheduler need Dask: pip install 'widemargin[dask]'") from None
    import joblib

    from .._core.threads import thread_count

    with ExitStack() as stack:
        warnings.filterwarnings("ignore", "Sending large graph")
        if workers is None:
            try:
                client = stack.enter_context(distributed.Client(scheduler, timeout=_CONNECTING_SECONDS))
            except (OSError, ValueError) as error:
                raise ValueError(f"--scheduler {scheduler} cannot be reached: {error}") from None
        else:
            size = {"n_workers": workers, "threads_per_worker": max(1, thread_count(None) // workers)}
            quiet = {"dashboard_address": None, "silence_logs": logging.CRITICAL}
            cluster = stack.enter_context(
                distributed.LocalCluster(host="127.0.0.1", memory_limit=None, **size, **quiet)
            )
            client = stack.enter_context(distributed.Client(cluster))
        try:
            client.wait_for_workers(workers or 1, timeout=6 * _CONNECTING_SECONDS)
        except TimeoutError:
            raise ValueError("The cluster has no workers. Start some, and try again.") from None
        stack.enter_context(joblib.parallel_config(backend="dask"))
        yield client
