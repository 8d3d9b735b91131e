"""Files from every format version still load, and still do what they did. Never rewrite a fixture to pass."""

import json
import zipfile

import numpy as np
import pytest
import sklearn
from stored_models import FIXTURES, INPUTS, outputs

import widemargin as wm
from widemargin._formats.wm.archive import FORMAT_VERSION
from widemargin._formats.wm.schema import AUTO_NAMES, KINDS


def documents(version):
    for path in FIXTURES.glob(f"v{version}/*.wm"):
        with zipfile.ZipFile(path) as archive:
            yield json.loads(archive.read("model.json"))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_has_fixtures(version):
    assert {document["version"] for document in documents(version)} == {version}, "run tests/support/stored_models.py"


def test_every_kind_has_a_fixture():
    assert {document["model"]["kind"] for document in documents("*")} == {
        *KINDS,
        *AUTO_NAMES,
        "PreparedModel",
        "ScikitLearn",
    }


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.wm")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_fixture_does_what_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    if "sklearn_version" in expected:
        pytest.importorskip("skops")
        if expected["sklearn_version"].split(".")[:2] != sklearn.__version__.split(".")[:2]:
            pytest.skip("scikit-learn's own steps are promised only in the version that saved them")
    found = outputs(wm.load(path), INPUTS[expected["input"]])
    for name, value in expected["outputs"].items():
        if np.asarray(value).dtype.kind == "f":  # another processor may round the last digits differently
            np.testing.assert_allclose(found[name], value, rtol=1e-11, atol=1e-11, err_msg=name)
        else:
            assert found[name] == value, name
