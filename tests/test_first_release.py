"""What a release wrote still loads and does what it did, and its names remain. Never rewrite a fixture to pass.

The fixtures come from `pin_release.py`, and a later release's folder is tested like the first one's.
"""

import json
import pickle
import shutil

import numpy as np
import pytest
from release_outputs import (
    INPUTS,
    TARGETS,
    attributes,
    command_outputs,
    described,
    differences,
    libsvm_outputs,
    output_of,
    result_outputs,
    run_command,
)
from release_surface import exported, new_demands, surface
from sklearn.base import clone
from stored_models import FIXTURES, X

import widemargin as wm

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    # Some pinned models stop early on purpose.
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:A model file holds no code"),
]

RELEASES = sorted({FIXTURES / "release-0.1.0", *FIXTURES.glob("release-*")})


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for release in RELEASES:
        shutil.copytree(release, folder / release.name)
        shutil.unpack_archive(release / "files.zip", folder / release.name)
    return folder


@pytest.fixture(params=[release.name for release in RELEASES])
def release(request, unpacked):
    return unpacked / request.param


@pytest.fixture
def path(request, unpacked):
    return unpacked / request.param


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def each_case(part, suffix, where=lambda case: True):
    cases = [
        pytest.param(f"{release.name}/{part}/{name}{suffix}", case, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, case in read_json(release / part / "expected.json").items()
        if where(case)
    ]
    assert cases
    return pytest.mark.parametrize(("path", "case"), cases, indirect=["path"])


def unpickled(path):
    return pickle.loads(path.read_bytes())


def assert_kept(found, pinned):
    changes = list(differences(found, pinned))
    assert not changes, "\n".join(changes)


def assert_outputs_kept(model, case, pinned):
    assert_kept({use: output_of(use, model, case) for use in pinned}, pinned)


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def test_no_name_argument_or_flag_is_lost(release):
    found, pinned = surface(wm.load(release / "command/tuned.wm")), read_json(release / "surface.json")
    assert_kept(found, pinned)
    assert not list(new_demands(found, pinned))


@each_case("estimators", ".pkl")
def test_a_pickled_estimator_does_what_it_did(path, case):
    model = unpickled(path)
    assert_outputs_kept(model, case, case["outputs"])
    assert_outputs_kept(pickle.loads(pickle.dumps(model)), case, case["outputs"])


@each_case("estimators", ".wm", lambda case: "file" in case)
def test_a_model_file_does_what_it_did(path, case):
    assert_outputs_kept(wm.load(path), case, case["outputs"] | case["file"])


@each_case("estimators", ".pkl", lambda case: "file" in case)
def test_a_pickled_estimator_can_be_saved(path, case, tmp_path):
    wm.save(unpickled(path), tmp_path / "model.wm")
    assert_outputs_kept(wm.load(tmp_path / "model.wm"), case, case["outputs"] | case["file"])


@each_case("estimators", ".pkl")
def test_a_pickled_estimator_can_be_cloned_and_refitted(path, case):
    model, rows, y = unpickled(path), INPUTS[case["input"]], TARGETS[case["target"]]
    assert repr(model).startswith(type(model).__name__)
    before, fresh = getattr(model, "certificate_", None), clone(model).fit(rows, y)
    assert set(case["outputs"]["attributes"]) <= set(attributes(fresh))
    model.fit(rows, y)
    if not getattr(model, "warm_start", False):
        np.testing.assert_array_equal(scores(model, rows), scores(fresh, rows))
    # A search or a choice of landmarks may come to pose another problem. Any other optimum stays within its bounds.
    if before and before.optimal and not hasattr(model, "landmarks_") and not hasattr(model, "cv_results_"):
        after, rounding = model.certificate_, 1e-9 * (1 + abs(before.primal))
        assert after.optimal
        assert max(before.dual, after.dual) <= min(before.primal, after.primal) + rounding


@each_case("estimators", ".pkl", lambda case: case["outputs"]["attributes"].get("warm_start"))
def test_a_warm_start_begins_at_the_pickled_solution(path, case):
    model, rows, y = unpickled(path), INPUTS[case["input"]], TARGETS[case["target"]]
    cold = clone(model).fit(rows, y)
    assert np.sum(model.fit(rows, y).n_iter_) < np.sum(cold.n_iter_)


@each_case("results", ".pkl")
def test_a_pickled_result_or_kernel_holds_what_it_did(path, case):
    assert_kept(result_outputs(unpickled(path)), case)


def test_pickled_functions_and_classes_are_the_public_ones(release):
    public = exported()
    for name, value in unpickled(release / "others/callables.pkl").items():
        assert value is public[name]


def test_an_unfitted_estimator_has_every_parameter(release):
    public = exported()
    for name, estimator in unpickled(release / "others/unfitted.pkl").items():
        assert type(estimator) is public[name]
        assert estimator.get_params() == public[name]().get_params()


def test_a_pickled_error_is_caught_as_it_was(release):
    error = unpickled(release / "others/error.pkl")
    assert isinstance(error, ValueError) and isinstance(error, TypeError) and "-1" in str(error)


def test_a_model_that_a_scorer_kept_predicts_as_it_did(release):
    models = unpickled(release / "others/scored.pkl")
    found = {name: described(model.predict(X)) for name, model in models.items()}
    assert_kept(found, read_json(release / "others/scored.json"))


@each_case("command", "")
@pytest.mark.parametrize("form", ["file", "pickle"])
def test_a_model_of_the_command_does_what_it_did(path, case, form, tmp_path):
    model_file = path.with_suffix(".wm")
    model = wm.load(model_file) if form == "file" else unpickled(path.with_suffix(".pkl"))
    assert_kept(described(model), case["attributes"])
    assert_kept(described(model.predict(INPUTS[case["data"]])), case["predict"])
    if form == "pickle":
        wm.save(model, model_file := tmp_path / "model.wm")
    outputs = command_outputs(model_file, path.with_name(case["data"]), case["flags"], tmp_path)
    (found,), (pinned,) = (each["explain"]["explanations"] for each in (outputs, case["outputs"]))
    if pinned["columns"] is None:  # a kernel model, whose columns --data now fills
        parts = [column["contribution"] for column in found["columns"]]
        assert found["base_score"] + sum(parts) == pytest.approx(pinned["score"])
        found["columns"] = None
    assert_kept(outputs, case["outputs"])


@each_case("libsvm", ".model")
def test_a_libsvm_model_predicts_as_it_did(path, case, tmp_path):
    assert_kept(libsvm_outputs(path, path.parents[1] / "command/trees.svm", case["flags"], tmp_path), case["outputs"])


def test_saved_ranges_scale_as_they_did(release):
    scaled = run_command("libsvm", "scale", "-r", release / "libsvm/ranges", release / "command/trees.svm")
    assert scaled == (release / "libsvm/scaled.svm").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "is_compatible"),
    [
        ({"C": {"default": "1.0", "position": 0}, "new": {"default": "None"}}, True),
        ({"C": {"default": "1.0", "position": 0}, "new": {"default": "required"}}, False),
        ({"C": {"default": "2.0", "position": 0}}, False),
        ({"C": {"default": "1.0", "position": 1}}, False),
        ({"C": {"default": "1.0"}}, False),
        ({}, False),
    ],
)
def test_the_comparison_allows_optional_additions_only(change, is_compatible):
    found, pinned = {"f": {"arguments": change}}, {"f": {"arguments": {"C": {"default": "1.0", "position": 0}}}}
    assert (not [*differences(found, pinned), *new_demands(found, pinned)]) == is_compatible
