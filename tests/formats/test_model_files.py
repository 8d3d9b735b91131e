"""A file that is not a sound model is refused with its cause, before anything uses it."""

import io
import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from stored_models import CASES, INPUTS, X, fitted

import widemargin as wm


class Opened:
    """A model file's document and members, to be changed and written back."""

    def __init__(self, name, folder):
        self.path = folder / "model.wm"
        wm.save(fitted(name), self.path)
        with zipfile.ZipFile(self.path) as archive:
            self.members = {member: archive.read(member) for member in archive.namelist()}
        self.document = json.loads(self.members.pop("model.json"))

    def find(self, place):
        node = self.document
        for key in place.split("."):
            node = node[int(key) if isinstance(node, list) else key]
        return node

    def change(self, place, value):
        """A function is applied to the array that is there."""
        if callable(value):
            member = self.find(place)["member"]
            self.members[member] = npy(value(np.load(io.BytesIO(self.members[member]))))
        else:
            parent, _, key = place.rpartition(".")
            (self.find(parent) if parent else self.document)[key] = value
        return self

    def load(self, compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(self.path, "w", compression) as archive:
            for name, content in {"model.json": json.dumps(self.document), **self.members}.items():
                archive.writestr(name, content)
        return wm.load(self.path)


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "not a widemargin model"),
        (pickle.dumps(wm.SVC()), "not a widemargin model"),
        (zipped("a.npy", npy(X)), "not a widemargin model"),
        (zipped("model.json", '{"format": "layers-model"}'), "not a widemargin model"),
        (zipped("model.json", "{"), "model.json cannot be read"),
        (zipped("model.json", "[" * 100_000), "model.json cannot be read"),
    ],
    ids=range(7),
)
def test_other_files(content, words, tmp_path):
    (tmp_path / "other.wm").write_bytes(content)
    with pytest.raises(ValueError, match=f"other.wm.*{words}"):
        wm.load(tmp_path / "other.wm")


def test_a_file_cut_anywhere_is_truncated(tmp_path):
    path = Opened("svr", tmp_path).path
    whole = path.read_bytes()
    for length in [*range(1, len(whole), 53), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            wm.load(path)


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    path = Opened("svr", tmp_path).path
    whole, expected, refusals = path.read_bytes(), wm.load(path).predict(X), 0
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ (1 << place % 8)]) + whole[place + 1 :])
        try:
            assert np.array_equal(wm.load(path).predict(X), expected)
        except ValueError as error:
            assert str(error).startswith("Cannot load")
            refusals += 1
    assert refusals > len(whole) / 14


@pytest.mark.parametrize(
    ("name", "place", "value", "words"),
    [
        ("svc", "version", 99, "newer widemargin.*format version is 99"),
        ("svc", "version", "1", "no format version"),
        ("svc", "model", [], "holds no model"),
        ("svc", "model.kind", "this.s", "newer.*unknown kind"),
        ("svc", "model.parameters.novelty", 1, "newer.*unknown parameter 'novelty'"),
        ("svc", "model.parameters.C", {"$": "import"}, "newer.*unknown form"),
        ("svc", "model.parameters.n_jobs", "all", "n_jobs"),
        ("svc", "model.parameters.random_state.pos", 10**6, "random_state"),
        ("svc", "model.extras.kernel.gamma", None, "kernel has no gamma"),
        ("svc-composite", "model.extras.kernel.parts.0.parts.1.gamma", [1.0], "do not fit 3 features"),
        ("svc-composite", "model.extras.kernel.parts.1.parts.0.columns", [0, 3], "do not fit 3 features"),
        ("svc-composite", "model.extras.kernel.parts.1.parts.0.kernel.parts.1.gamma", None, "kernel has no gamma"),
        ("svc-composite", "model.extras.kernel.parts.0.parts", [-1, {"$": "kernel", "name": "linear"}], "multiple"),
        ("svc-composite", "model.extras.kernel.parts", [], "malformed"),
        ("prepared-chi2", "model.extras.preparation.ranges", lambda ranges: ranges[:, 1:], "one for each feature"),
        ("prepared-chi2", "model.extras.preparation.ranges", lambda ranges: 0 * ranges, "not positive"),
        ("svc", "model.extras.certificate.status", "fine", "certificate status"),
        ("svc", "model.attributes.n_features_in_", 4, "has 4 features"),
        ("svc", "model.attributes.n_support_", lambda counts: counts + 1, "n_support_ adds up"),
        ("svc", "model.attributes.n_support_", lambda counts: counts + np.array([-99, 99, 0]), "goes outside"),
        ("svc", "model.attributes.support_vectors_", lambda rows: rows[:, 1:], "support_vectors_ has the shape"),
        ("svc", "model.attributes.dual_coef_", lambda coef: coef * np.nan, "NaN"),
        ("svc", "model.attributes.classes_", lambda names: names.astype(object), "neither numbers"),
        ("svc-precomputed", "model.attributes.support_", lambda rows: rows + 30, "support_ goes outside 0 to 35"),
        ("svc-sparse", "model.attributes.support_vectors_.indices", lambda places: places + 1, "sparse"),
        ("svc-sparse", "model.attributes.support_vectors_.indices", lambda places: places - 1, "sparse"),
        ("svc-sparse", "model.attributes.support_vectors_.indptr", lambda a: np.r_[0, 999, a[2:]], "sparse"),
        ("perceptron", "model.extras.trace.rows", lambda rows: rows + 36, "trace rows goes outside"),
        ("kernel-perceptron-stream", "model.extras.stream.queue", lambda queue: queue + 99, "queue goes outside"),
        ("kernel-perceptron-stream", "model.extras.stream.queue", lambda queue: queue * 0, "twice"),
        ("prepared", "model.extras.preparation.encoders.1.levels", ["clay"], "preparation makes"),
        ("svc-cv", "model.attributes.best_index_", 4, "do not fit the grid"),
        ("svr-cv", "model.extras.residuals.sizes", lambda sizes: sizes[::-1], "residuals sizes .* out of order"),
        ("svr-cv", "model.extras.residuals.sizes", lambda sizes: sizes - 99, "residuals sizes are negative"),
        ("svr-cv", "model.extras.residuals.weights", lambda weights: weights[1:], "residuals weights has the shape"),
        ("svr-cv", "model.extras.residuals.weights", lambda weights: 0 * weights, "not all positive"),
        ("prepared-intervals", "model.extras.residuals.sizes", lambda sizes: sizes * np.nan, "NaN"),
        ("prepared", "model.extras.target.unit", "kg", "newer.*setting"),
        ("prepared", "model.extras.rows", lambda rows: rows[:3], "rows are fewer"),
    ],
)
def test_a_wrong_value_is_named(name, place, value, words, tmp_path):
    with pytest.raises(ValueError, match=f"Cannot load.*{words}"):
        Opened(name, tmp_path).change(place, value).load()


@pytest.mark.parametrize("name", ["svc", "svc-sparse", "svc-linear", "one-class", "linear-svc", "perceptron-stream"])
def test_every_array_must_be_there_and_agree_with_the_others(name, tmp_path):
    file = Opened(name, tmp_path)
    for member, content in list(file.members.items()):
        file.members[member] = npy(np.load(io.BytesIO(content))[..., :-1])
        if file.members[member] != content:
            with pytest.raises(ValueError, match="damaged"):
                file.load()
        del file.members[member]
        with pytest.raises(ValueError, match="is missing"):
            file.load()
        file.members[member] = content


def header(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: header((10**6, 10**6)), "claims the shape"),
        (lambda: header((10**12, 0)), "claims the shape"),
        (lambda: npy(np.zeros(2**22)), "past the limit"),
    ],
)
def test_a_huge_array_is_refused_before_it_takes_memory(make, words, tmp_path):
    file = Opened("svr", tmp_path)
    file.members["arrays/0.npy"] = make()
    with pytest.raises(ValueError, match=words):
        file.load(zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=words):
            wm.load(file.path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_sparse_weights_cannot_stand_for_two_billion_features(tmp_path):
    file = Opened("linear-svc-l1", tmp_path).change("model.attributes.n_features_in_", 2 * 10**9)
    for place in ("coef_.shape", "support_vectors_.shape", "shape_fit_.items"):
        file.find(f"model.attributes.{place}")[1] = 2 * 10**9
    with pytest.raises(ValueError, match="2,000,000,000 weights, past the limit"):
        file.load()


def test_a_parameter_that_the_file_lacks_takes_its_default(tmp_path):
    file = Opened("svr", tmp_path)
    del file.find("model.parameters")["warm_start"]
    assert file.load().get_params() == fitted("svr").get_params()


@pytest.mark.parametrize("name", ["svc", "svc-sparse"])
def test_a_big_endian_file_that_was_zipped_again(name, tmp_path):
    file, rows = Opened(name, tmp_path), INPUTS[CASES[name][0]]
    for member, content in file.members.items():
        array = np.load(io.BytesIO(content))
        file.members[member] = npy(array.astype(array.dtype.newbyteorder(">")))
    assert np.array_equal(file.load(zipfile.ZIP_DEFLATED).decision_function(rows), fitted(name).decision_function(rows))
