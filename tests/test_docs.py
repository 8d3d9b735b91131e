"""Every Python block and `widemargin` line in the README and the docs runs, as does every example."""

import doctest
import os
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from samples import blobs
from sklearn.datasets import dump_svmlight_file

import widemargin
from widemargin._cli.app import main

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON_BLOCK.search(page.read_text("utf-8")) and page.name != "service.md"  # which has test_service.py
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/data", "examples/data")
    if 'load("penguins.wm")' in page.read_text("utf-8"):
        with pytest.raises(SystemExit):
            main(["train", "examples/data/penguins.csv", "--target", "species", "-o", "penguins.wm"])
    names = {}
    for block in PYTHON_BLOCK.findall(page.read_text("utf-8")):
        if "import shap" in block.splitlines():
            pytest.importorskip("shap")
        if page.name == "saving.md" and "make_pipeline" in block:
            pytest.importorskip("skops")
        exec(compile(block, str(page), "exec"), names)


@pytest.mark.parametrize("page", ["README.md", "docs/command.md", "docs/report.md", "docs/libsvm.md"])
def test_a_pages_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/data", "examples/data")
    for name in ("penguins.csv", "new.csv"):
        shutil.copy("examples/data/penguins.csv", name)
    for name in ("train.txt", "test.txt"):
        dump_svmlight_file(*blobs(), name, zero_based=False)
    lines = re.findall(
        r"^(?:\$ )?widemargin (.*?)(?: > (\S+))? *(?:#.*)?$", (ROOT / page).read_text("utf-8"), re.MULTILINE
    )
    assert lines
    for line, output in [("train penguins.csv --target species -o penguins.wm", ""), *lines]:
        with open(output or os.devnull, "w") as file, redirect_stdout(file), pytest.raises(SystemExit) as end:
            main(shlex.split(line))
        assert not end.value.code, line


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def test_docstring_examples():
    public = {name: getattr(widemargin, name) for name in widemargin.__all__}
    runner = doctest.DocTestRunner()
    for name, value in public.items():
        for example in doctest.DocTestFinder().find(value, name, globs=public):
            runner.run(example)
    assert runner.tries > 0 and runner.failures == 0


def test_links_between_pages_lead_somewhere():
    targets = [
        page.parent / target
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert targets and [target for target in targets if not target.exists()] == []
