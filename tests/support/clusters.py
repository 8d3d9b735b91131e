"""A Dask cluster of two worker processes on loopback, which starts quickly and idles cheaply."""

import multiprocessing
from contextlib import contextmanager

import pytest

# These feed only the dashboard and the log, and each wakes every process 50 or 100 times a second.
UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
# Imported once for all workers. Each still imports widemargin for itself, as a user's would.
LIBRARIES = ["distributed", "dask.array", "dask.dataframe", "numba", "scipy.linalg", "sklearn.model_selection"]


@contextmanager
def local_cluster():
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    with pytest.importorskip("dask").config.set(UNWATCHED | {"distributed.worker.multiprocessing-method": method}):
        # Dask sets a list of its own the first time that it is asked for the context.
        distributed.utils.get_mp_context().set_forkserver_preload(LIBRARIES)
        settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
            yield cluster
