"""The reader of LIBSVM text."""

import bz2
import gzip
import io
import lzma

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from widemargin._tables import libsvm_text
from widemargin._tables.libsvm_text import read_libsvm, stream_libsvm, to_lines

CLEAN = b"1 1:0.5 3:-2\n-1 2:30\n"


def assert_clean(rows):
    assert rows.labels.tolist() == [1, -1]
    assert rows.features.toarray().tolist() == [[0, 0.5, 0, -2], [0, 0, 30, 0]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN[:-1],
        CLEAN + b"\n \n",
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"# caf\xe9\n1 1:0.5 3:-2 # 4:1\n\n-1 2:30#\n",
        b"  +1.0\t3:-2   01:.5 \n-1 qid:7 2:+3E1\n",
    ],
)
def test_spellings_of_the_same_rows(text):
    assert_clean(read_libsvm(io.BytesIO(text)))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files(tmp_path, suffix, module):
    path = tmp_path / f"rows.{suffix}"
    path.write_bytes(module.compress(CLEAN))
    assert_clean(read_libsvm(path))
    path.write_bytes(module.compress(CLEAN)[:-9])
    with pytest.raises(ValueError, match="cannot be read past line"):
        read_libsvm(path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 0.5", "no feature index"),
        (b"1:2 2:3", "must start with a label"),
        (b"cat 1:2", "the label must be"),
        (b"1,2 1:2", "multi-label.*decimal mark"),
        (b"1 1:0,5", "decimals with a point"),
        (b"1 1:", "value of feature 1"),
        (b"1 1:2:3", "value of feature 1"),
        (b"1 1:1_0", "value of feature 1"),
        (b"1 1:1-2", "value of feature 1"),
        (b"1 1:1e999", "finite"),
        (b"1 1.5:1", "whole number"),
        (b"1 -1:1", "whole number"),
        (b"1 2147483648:1", "2,147,483,647"),
        (b"1 2:1 1:1 2:1", "feature 2 is given twice"),
        ("1 1:1".encode("utf-16"), "not UTF-8"),
        (b"1 " + b"1:1 " * 30, "longer than the limit"),
    ],
)
def test_an_error_names_the_line_and_the_cause(monkeypatch, line, cause):
    monkeypatch.setattr(libsvm_text, "LONGEST_LINE", 100)
    with pytest.raises(ValueError, match=f"rows, line 4: .*{cause}"):
        read_libsvm(io.BytesIO(CLEAN + b"\n" + line + b"\n"), "rows")


def test_written_rows_read_back_exactly_whole_or_in_pieces(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 30)) * 10.0 ** random.integers(-30, 30, (200, 30)) * (random.random((200, 30)) < 0.1)
    y = random.normal(size=200)
    text = "".join(to_lines(y[:, None], sp.csr_array(X))).encode()
    monkeypatch.setattr(libsvm_text, "_PIECE_CHARACTERS", 500)
    rows = read_libsvm(io.BytesIO(text))
    assert np.array_equal(rows.features.toarray(), X) and np.array_equal(rows.labels, y)
    assert rows.lines.tolist() == list(range(1, 201))
    assert np.array_equal(load_svmlight_file(io.BytesIO(text), zero_based=True)[0].toarray(), X)
    stream = io.BytesIO(text)
    assert len(next(stream_libsvm(stream)).lines) < 20 and stream.tell() < len(text)
