"""Figures open no window, and do not outlive their test. What a command prints does not depend on the cache."""

import os
import sys

import pytest

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def compile_in_silence(monkeypatch):
    monkeypatch.setattr("widemargin._cli.app.before_next_compilation", lambda _: None)
