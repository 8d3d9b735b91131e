"""scikit-learn's own SVM tests, run on our classes. `swap_svm.py` lists those that cannot pass, and why."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

MODULES = [f"sklearn.svm.tests.{name}" for name in ("test_svm", "test_sparse", "test_bounds")]


def test_scikit_learns_tests_pass_on_our_classes(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")  # their tests get pytest's defaults, not our settings
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1] / "support"), os.environ.get("PYTHONPATH")]))
    options = ["-p", "swap_svm", "-q", "--tb=native", "--disable-warnings", "--junitxml=results.xml"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *MODULES],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    cases = ElementTree.parse(tmp_path / "results.xml").findall(".//testcase")
    skips = [case.find("skipped") for case in cases]
    assert skips.count(None) > 200
    # On scikit-learn's own classes nothing would fail, so this shows that ours were under test.
    assert any(skip is not None and "a fault that we fix" in skip.get("message") for skip in skips)
