"""Compiled code on disk, with real processes and damaged files. Tiny functions stand in for the solvers."""

import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import widemargin

PACKAGE = Path(widemargin.__file__).parent
MODULES = {
    "_near/loops.py": """
from .._compiled.jit import compiled
from .._far.helpers import shift

@compiled
def double(x):
    return 2 * x

@compiled
def shifted(x):
    return shift(x)
""",
    "_far/helpers.py": """
from .._compiled.jit import helper
from .constants import STEP

@helper
def shift(x):
    return x + STEP
""",
    "_far/constants.py": "STEP = 1\n",
}
PRELUDE = """
import faulthandler, os, sys, time
faulthandler.dump_traceback_later(120, exit=True)
from widemargin._near.loops import double, shifted
def hits(function):
    return sum(function.stats.cache_hits.values())
"""
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


class Install:
    """A copy of the package, with compiled functions in two more folders, and a cache of its own."""

    def __init__(self, root):
        self.package, self.cache = root / "widemargin", root / "cache"
        shutil.copytree(PACKAGE, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        for name, text in MODULES.items():
            (self.package / name).parent.mkdir(exist_ok=True)
            (self.package / name).write_text(text)

    def start(self, script, **variables):
        variables = (
            os.environ | {"PYTHONPATH": str(self.package.parent), "NUMBA_CACHE_DIR": str(self.cache)} | variables
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", PRELUDE + script], env=variables, **pipes)

    def run(self, script, **variables):
        return output_of(self.start(script, **variables))

    def files(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())

    def edit(self, name, old, new):
        text = (self.package / name).read_text()
        assert old in text
        (self.package / name).write_text(text.replace(old, new))


def output_of(process):
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    return out.strip()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_damaged_files_are_compiled_again_and_mended(install):
    script = """
import numpy as np
kinds = [np.int8, np.int16, np.int32, np.int64, np.float32, np.float64, np.complex128]
print(all(double.compile((__import__("numba").typeof(kind(3)),))(kind(3)) == 6 for kind in kinds), hits(double))
"""
    assert install.run(script) == "True 0"
    empty, cut, flipped, first, second, missing, _ = install.files()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    content = bytearray(flipped.read_bytes())
    content[content.index(b"ELF" if sys.platform == "linux" else b"double") + 100] ^= 1
    flipped.write_bytes(content)
    first.rename(missing.with_name("aside"))
    second.rename(first)
    missing.with_name("aside").rename(second)
    missing.unlink()
    assert install.run(script) == "True 1"
    assert install.run(script) == "True 7"


def test_first_runs_at_once_keep_each_signature_its_own_code(install):
    # Each run has read the cache before any of them writes to it.
    script = """
import pathlib
replace, meeting = os.replace, pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).parent
def replace_together(*paths):
    (meeting / f"{os.getpid()}.ready").touch()
    while len(list(meeting.glob("*.ready"))) < 3:
        time.sleep(0.01)
    replace(*paths)
os.replace = replace_together
print(double(%s))
"""
    runs = [install.start(script % value) for value in ("3", "0.25", "1j")]
    assert list(map(output_of, runs)) == ["6", "0.5", "2j"]
    assert install.run("print(double(1j), double(0.25), double(3), hits(double))") == "2j 0.5 6 3"


def test_closures_compiled_in_different_runs_keep_their_own_code(install):
    factory = """
from .._compiled.jit import helper
def adder(step):
    @helper
    def add(x):
        return x + step
    @compiled
    def apply(x):
        return add(x)
    return apply
"""
    install.edit("_near/loops.py", "import shift\n", "import shift\n" + factory)
    start = "from widemargin._near.loops import adder\none, ten = adder(1), adder(10)\n"
    assert [install.run(f"{start}print({name}(0))") for name in ("one", "ten")] == ["1", "10"]
    script = "import numba\nprint(numba.njit(lambda: (one(0), ten(0)))(), one(0), ten(0), hits(one) + hits(ten))"
    assert install.run(start + script) == "(1, 10) 1 10 2"


@needs_posix
def test_a_failed_write_costs_time_only(install):
    script = """
import resource
sys.dont_write_bytecode = True  # An import would leave bytecode that is cut short.
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(double(3))
"""
    assert install.run(script) == "6"
    assert install.files() == []


def test_no_folder_can_be_written(install):
    # A file where the folder should be stops the superuser too.
    for path in (install.cache, install.package / "_compiled/__pycache__", install.package / "_near/__pycache__"):
        path.touch()
    assert install.run("print(double(3))", HOME=str(install.cache), XDG_CACHE_HOME=str(install.cache)) == "6"


def test_a_folder_that_cannot_be_written_is_still_read(install):
    install.run("double(3)")
    # Permissions do not stop the superuser, so the file by which Numba tries a folder is refused instead.
    script = """
import tempfile
def refuse(dir): raise PermissionError(dir)
tempfile.TemporaryFile = refuse
print(double(3), double(0.5), hits(double))
"""
    assert install.run(script, HOME=str(install.cache), XDG_CACHE_HOME=str(install.cache)) == "6 1.0 1"
    assert len(install.files()) == 1


def test_an_edit_in_another_folder_is_seen(install):
    script = "print(shifted(10), hits(shifted))"
    assert install.run(script) == "11 0"
    install.edit("_core/arrays.py", "\ndef ", "\n# No compiled code is here.\ndef ")
    assert install.run(script) == "11 1"
    install.edit("_far/constants.py", "1", "200")
    assert install.run(script) == "210 0"
    install.edit("_far/helpers.py", "x + STEP", "STEP - 2 * x")
    assert install.run(script) == "180 0"


def test_stale_code_is_removed_and_nothing_else(install):
    install.run("double(1)")
    (entry,) = install.files()
    parent = entry.parent.parent
    for age in range(1, 7):
        shutil.copytree(entry.parent, parent / f"widemargin-{age}")
        os.utime(parent / f"widemargin-{age}", (0, 1e9 - age))
    for name in ("smo.steps_0a1b2c3d-20.py311.nbi", "smo.steps_0a1b2c3d-20.py311.1.nbc", "smo.cpython-311.pyc"):
        (parent / name).touch()
    install.run("double(0.5)")
    kept = {entry.parent.name, "widemargin-1", "widemargin-2", "widemargin-3", "smo.cpython-311.pyc"}
    assert {path.name for path in parent.iterdir()} == kept


def test_the_key_covers_a_kernels_own_formula(monkeypatch):
    from widemargin._compiled.fingerprints import function_digest
    from widemargin._compiled.sweeps import dense_sweep
    from widemargin.kernels import _matern

    before = function_digest(dense_sweep)
    monkeypatch.setattr(_matern, "_FARTHEST", 1.0)
    assert function_digest(dense_sweep) != before


def test_the_key_covers_every_module_that_defines_compiled_code():
    from widemargin._compiled.fingerprints import _describe, _python_function, compiled_sources

    pytest.importorskip("dask")
    covered, found = compiled_sources(), 0
    for info in pkgutil.walk_packages(widemargin.__path__, "widemargin."):
        module = importlib.import_module(info.name) if info.name != "widemargin.__main__" else widemargin
        for value in list(vars(module).values()):
            if (function := _python_function(value)) is not value:
                found += 1
                assert function.__code__.co_filename.removeprefix(str(PACKAGE)) in covered
                # An address would make a new key in every process.
                assert " at 0x" not in repr(_describe(value, set()))
    assert found > 20


def test_a_plain_numba_function_may_call_a_compiled_one(install):
    assert install.run("import numba\nprint(numba.njit(lambda x: double(x) + 1)(3))") == "7"


SLOW_COMPILER = """
import threading
from numba.core import event
class Hook(event.Listener):
    def __init__(self, action):
        self.action = action
    def on_start(self, _):
        self.action()
    def on_end(self, _):
        pass
"""


def test_compiling_does_not_count_against_max_time(install):
    script = """
from widemargin._core.monitor import Monitor
now, reasons = [0.0], []
time.perf_counter = lambda: now[0]
monitor = Monitor(5, None, None)
def take_a_minute():
    now[0] += 60
    reasons.append(monitor.reason_to_stop())
with event.install_listener("numba:compile", Hook(take_a_minute)):
    shifted(1)
print(set(reasons), monitor.reason_to_stop())
now[0] += 6
print(monitor.reason_to_stop(), monitor.elapsed())
"""
    assert install.run(SLOW_COMPILER + script).splitlines() == ["{None} None", "max_time 6.0"]


@needs_posix
def test_a_fork_while_another_thread_compiles(install):
    script = """
import signal, warnings
warnings.simplefilter("ignore", DeprecationWarning)
is_compiling = threading.Event()
event.register("numba:compile", Hook(lambda: is_compiling.set() or time.sleep(0.2)))
threading.Thread(target=shifted, args=(1,)).start()
is_compiling.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(double(3) + shifted(1))
print(os.waitstatus_to_exitcode(os.wait()[1]), double(0.5))
"""
    assert install.run(SLOW_COMPILER + script) == "8 1.0"


def test_the_command_says_once_that_it_compiles(install):
    script = """
from widemargin._cli import app
@app.app.command()
def tiny():
    print(double(3), shifted(1))
app.main(["tiny"])
"""
    out, err = install.start(script).communicate()
    assert out == "6 2\n" and err.startswith("note: Compiling") and err.count("\n") == 1
    assert install.run(script) == "6 2"
