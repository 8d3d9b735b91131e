"""Figures open no window, and do not outlive their test. What a command prints does not depend on the cache."""

import os
import sys

import pytest

os.environ["MPLBACKEND"] = "Agg"
# OpenBLAS's idle threads spin for 2**26 cycles by default, on cores that the other test processes need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def compile_in_silence(monkeypatch):
    monkeypatch.setattr("widemargin._cli.app.before_next_compilation", lambda _: None)
