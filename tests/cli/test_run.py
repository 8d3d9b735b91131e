"""`widemargin run` is `python`, but for what `sklearn.svm` holds."""

import os
import signal
import subprocess
import sys

import pytest

RUN = [sys.executable, "-m", "widemargin", "run"]

LIKE_PYTHON = """
import pickle, sys
class Own: pass
print(sys.argv, sys.path, __name__, __file__, input(), type(pickle.loads(pickle.dumps(Own()))), sys.customized)
raise {ending}
"""

WORKERS = """
import multiprocessing, pickle

def home(_=None):
    from sklearn.svm import SVC
    return SVC.__module__.split(".")[0]

if __name__ == "__main__":
    import joblib, sklearn.svm, widemargin
    from sklearn import svm
    from sklearn.svm import *
    assert all(globals()[name] is getattr(svm, name) is getattr(widemargin, name) for name in sklearn.svm.__all__)
    theirs = pickle.loads(pickle.dumps(widemargin.to_sklearn(SVC().fit([[0], [1]], [0, 1]))))
    print(type(theirs).__module__.split(".")[0], *joblib.Parallel(2)([joblib.delayed(home)()]))
    for method in {"spawn", "fork"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(home, [0]) == ["widemargin"], method
"""


@pytest.mark.parametrize(("ending", "code"), [("SystemExit(7)", 7), ("KeyError('lost')", 1)])
def test_a_script_sees_and_ends_as_under_python(ending, code, tmp_path):
    (script := tmp_path / "script.py").write_text(LIKE_PYTHON.format(ending=ending))
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys; sys.customized = True")
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    options = {"input": "typed\n", "capture_output": True, "text": True, "env": {**os.environ, "PYTHONPATH": path}}
    arguments = [str(script), "--help", "--", "-x", "a b", "*", "--version"]
    ours, plain = (subprocess.run([*start, *arguments], **options) for start in (RUN, [sys.executable]))
    assert (ours.returncode, ours.stdout, ours.stderr) == (code, plain.stdout, plain.stderr)
    assert "typed" in ours.stdout


def test_every_import_and_every_worker_gets_our_estimators(tmp_path):
    (script := tmp_path / "script.py").write_text(WORKERS)
    done = subprocess.run([*RUN, str(script)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "sklearn widemargin\n"), done.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_reaches_the_script(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import signal, time\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print(flush=True)\nfor _ in range(600): time.sleep(0.1)"
    )
    with subprocess.Popen([*RUN, str(script)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert process.returncode == -signal.SIGINT
