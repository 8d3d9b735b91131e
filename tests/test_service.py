"""The examples of docs/service.md, taken from the page."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from widemargin._cli.app import main

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/service.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def example(package):
    opening, *others = blocks("python")
    (own,) = (block for block in others if f"import {package}" in block)
    return opening + own


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/data", "examples/data")
    with pytest.raises(SystemExit) as end:
        main(shlex.split(blocks("sh")[0])[1:])
    assert not end.value.code


def test_onnx_runtime():
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    exec(example("onnxruntime"), {})


@pytest.mark.skipif(not (find_spec("mlflow") and find_spec("skops")), reason="needs mlflow and skops")
def test_mlflow(tmp_path):
    """In a process of its own, since MLflow keeps global state."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")} | {
        "MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    code = example("mlflow")
    in_python = """
rows, islands = rows.select_dtypes("number").fillna(0) / 100, rows["island"]
model = widemargin.SVC().fit(rows, islands)
"""
    script = code + in_python + code[code.index("with mlflow") :]
    subprocess.run([sys.executable, "-c", script], env=settings, check=True)
    assert len(list(tmp_path.glob("runs/**/MLmodel"))) == 2


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="the image is for x86-64 Linux")
def test_a_warmed_container_compiles_nothing(tmp_path):
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("the image needs AVX2")
    recipe = blocks("dockerfile")[0].replace("/opt/", "./")
    steps = dict(line.split(" ", 1) for line in recipe.splitlines()[-3:])
    settings = os.environ | dict(pair.split("=") for pair in steps["ENV"].split())
    settings["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), settings["PATH"]])
    lines = Path("examples/data/penguins.csv").read_text().splitlines(keepends=True)
    Path("sample.csv").write_text("".join(lines[:6]))

    def run(step, rows=""):
        return subprocess.run(step, shell=True, env=settings, input=rows, capture_output=True, text=True, check=True)

    built, served = run(steps["RUN"]), run(steps["CMD"], "".join(lines[:2]))
    assert "compil" in built.stderr.lower() and "compil" not in served.stderr.lower()
    assert served.stdout.splitlines() == built.stdout.splitlines()[:2]
