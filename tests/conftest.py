"""What keeps the tests independent of each other and of the compile cache, and what spares them repeated work."""

import gc
import os
import sys
from functools import cache

import pytest
import typer.main

os.environ["MPLBACKEND"] = "Agg"
# OpenBLAS's idle threads spin for 2**26 cycles by default, on cores that the other test processes need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Importing and compiling make millions of objects that stay, and each full collection visits them all.
gc.set_threshold(50_000, 10, 10)
# Typer builds every command's parser again at each call, which takes longer than many a command.
typer.main.get_command = cache(typer.main.get_command)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def compile_in_silence(monkeypatch):
    monkeypatch.setattr("widemargin._cli.app.before_next_compilation", lambda _: None)
