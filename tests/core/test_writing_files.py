"""Every file that is written: failures name it and leave nothing, and links, pipes and devices stay what they are."""

import errno
import gzip
import io
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from libsvm_runs import write

import widemargin
from widemargin._cli.app import main
from widemargin._core.atomic import written_atomically

resource = pytest.importorskip("resource", reason="These tests need POSIX's limits, pipes and devices.")

# Each command's last word is the file that it writes.
COMMANDS = [
    "train table.parquet --target y --holdout 0 -o out.wm",
    "predict model.wm table.parquet -o out.csv",
    "predict model.wm table.parquet -o out.csv.gz",
    "predict model.wm table.parquet -o out.csv.zip",
    "predict model.wm table.parquet -o out.xlsx",
    "predict model.wm table.parquet -o out.parquet",
    "report model.wm -o out.html",
    "libsvm train -q rows out",
    "libsvm predict -q rows rows.model out",
    "libsvm scale rows -s out",
]
every_command = pytest.mark.parametrize("line", COMMANDS)
WRITER = """
import os, sys
from widemargin._core.atomic import written_atomically
if sys.argv[1] == "named":
    vars(os).pop("O_TMPFILE", None)
with written_atomically("out", "w") as file:
    file.write("slow")
    file.flush()
    print(flush=True)
    sys.stdin.readline()
"""


def run(line):
    with pytest.raises(SystemExit) as end:
        main(line.split())
    return end.value.code or 0


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("inputs"))
        pd.DataFrame({"x": [k / 7 for k in range(40)], "y": ["a"] * 20 + ["b"] * 20}).to_parquet("table.parquet")
        write("rows", " / ".join(f"{int(k > 19)} 1:{k / 7}" for k in range(40)))
        assert run("train table.parquet --target y --holdout 0 -o model.wm") == run("libsvm train rows") == 0
    return folder


@pytest.fixture
def folder(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["nameless", "named"])
def drafts(request, tmp_path, monkeypatch):
    """Both kinds of draft: Linux's, and that of every other system."""
    monkeypatch.chdir(tmp_path)
    if request.param == "named":
        monkeypatch.setattr("widemargin._core.atomic._open_nameless", lambda _: None)
    else:
        try:
            os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
        except (AttributeError, OSError):
            pytest.skip("This file system has no nameless files.")
    return request.param


@contextmanager
def room_for(size):
    """Longer files fail to be written, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)  # An import would leave bytecode that is cut short.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def slow_writer(drafts):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, drafts], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline()
        yield child


def content(name):
    """What a file holds, apart from times and from how its archive is laid out."""
    if name.endswith(".wm"):
        return widemargin.load(name).estimator.dual_coef_.tolist()
    read = {".gz": pd.read_csv, ".zip": pd.read_csv, ".xlsx": pd.read_excel}.get(Path(name).suffix)
    return read(name).to_dict() if read else Path(name).read_bytes()


def written_plainly(line):
    assert run(line) == 0
    name = line.split()[-1]
    expected = content(name)
    os.remove(name)
    return name, expected


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@every_command
def test_a_failed_write_names_its_file_and_keeps_the_old_one(folder, capsys, monkeypatch, line):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: io.BytesIO())  # Reading must not run out of room first.
    name, _ = written_plainly(line)
    Path(name).write_text("old")
    before = sorted(os.listdir())
    with room_for(8):
        status = run(line)
    message = capsys.readouterr().err.splitlines()[-1]
    assert status == 1 and message.startswith(f"error: {name}") and message.endswith(os.strerror(errno.EFBIG))
    assert sorted(os.listdir()) == before and Path(name).read_text() == "old"


@pytest.mark.parametrize("name", ["long.csv", "long.csv.gz"])
def test_a_full_temporary_folder_is_named(folder, capsys, name):
    pd.DataFrame({"x": [k / 7 for k in range(5000)]}).to_csv(name, index=False)
    with room_for(20_000):
        status = run(f"predict model.wm {name} -o out.csv")
    assert status == 1 and f"temporary file in {tempfile.gettempdir()}: " in capsys.readouterr().err


def test_save_names_its_file(folder, drafts):
    model = widemargin.load("model.wm")
    os.symlink("loop", "loop")
    before = sorted(os.listdir())
    for name, code in {"out.wm": errno.EFBIG, "no/out": errno.ENOENT, ".": errno.EISDIR, "loop": errno.ELOOP}.items():
        with room_for(8), pytest.raises(OSError) as caught:
            widemargin.save(model, name)
        assert (caught.value.errno, caught.value.filename) == (code, name)
    assert sorted(os.listdir()) == before and os.path.islink("loop")


def test_a_failure_to_read_is_not_blamed_on_the_output(drafts):
    with pytest.raises(OSError) as caught, written_atomically("out"):
        raise OSError(errno.EIO, "from the input")
    assert caught.value.filename is None and not os.listdir()


def test_killed_writes_do_not_pile_up(drafts):
    Path("out").write_text("old")
    for ending in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        with slow_writer(drafts) as child:
            child.send_signal(ending)
            child.wait()
        assert len(os.listdir()) == (1 if drafts == "nameless" else 2) and Path("out").read_text() == "old"
    with written_atomically("out", "w") as file:
        file.write("new")
    assert os.listdir() == ["out"] and Path("out").read_text() == "new"


def test_two_writers_at_once_both_succeed(drafts):
    with slow_writer(drafts) as child:
        with written_atomically("out", "w") as file:
            file.write("quick")
        assert Path("out").read_text() == "quick"
        child.communicate(b"\n")
    assert child.returncode == 0 and os.listdir() == ["out"] and Path("out").read_text() == "slow"


def test_permissions_are_kept_and_hold_for_the_draft_too(drafts):
    Path("plain").touch()
    with written_atomically("out"):
        pass
    assert os.stat("out").st_mode == os.stat("plain").st_mode
    os.chmod("out", 0o600)
    with written_atomically("out") as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o600


def test_a_name_of_the_greatest_length(drafts):
    with written_atomically(name := "\N{PENGUIN}" * 63) as file:
        file.write(b"new")
    assert Path(name).read_bytes() == b"new"


def test_a_compressed_table_does_not_record_its_drafts_name(folder, drafts):
    assert run("predict model.wm table.parquet -o out.csv.gz") == 0
    packed = Path("out.csv.gz").read_bytes()
    assert b".part" not in packed and gzip.decompress(packed).startswith(b"prediction\n")


@every_command
def test_a_link_stays_a_link(folder, line):
    name, expected = written_plainly(line)
    os.mkdir("elsewhere")
    os.symlink("elsewhere/real", name)
    for _ in ("dangling", "to a file"):
        assert run(line) == 0
        assert os.path.islink(name) and os.listdir("elsewhere") == ["real"] and content(name) == expected


@every_command
def test_a_named_pipe_is_written_to(folder, line):
    name, expected = written_plainly(line)
    os.mkfifo(name)
    received = []
    reader = threading.Thread(target=lambda: received.append(Path(name).read_bytes()), daemon=True)
    reader.start()
    assert run(line) == 0 and Path(name).is_fifo()
    reader.join()
    os.remove(name)
    Path(name).write_bytes(*received)
    assert content(name) == expected


@every_command
def test_a_device_is_written_to(folder, line):
    os.symlink(os.devnull, name := line.split()[-1])
    assert run(line) == 0
    assert os.path.islink(name) and Path(name).is_char_device()


@every_command
def test_a_file_that_the_shell_opened_is_added_to(folder, line):
    name, expected = written_plainly(line)
    Path("log").write_bytes(b"before")
    with open("log", "ab", buffering=0) as log:
        os.symlink(f"/dev/fd/{log.fileno()}", name)
        assert run(line) == 0
        log.write(b"after")
    whole = Path("log").read_bytes()
    assert whole.startswith(b"before") and whole.endswith(b"after")
    os.remove(name)
    Path(name).write_bytes(whole[6:-5])
    assert content(name) == expected


@pytest.mark.parametrize("line", [COMMANDS[0], COMMANDS[1], COMMANDS[6]])
def test_the_summary_stays_out_of_a_file_on_standard_output(folder, capfdbinary, line):
    name, expected = written_plainly(line)
    capfdbinary.readouterr()
    assert run(line.replace(name, "/dev/stdout")) == 0
    out, err = capfdbinary.readouterr()
    Path(name).write_bytes(out)
    assert content(name) == expected and b"/dev/stdout" in err and b"/dev/stdout" not in out


def test_an_input_is_not_added_to_through_a_descriptor(folder, capsys):
    with open("table.parquet", "a") as table:
        assert run(f"predict model.wm table.parquet -o /dev/fd/{table.fileno()}") == 1
    assert "would overwrite an input" in capsys.readouterr().err


@pytest.mark.parametrize("buffering", [1, 2**16])
@pytest.mark.parametrize("line", ["predict model.wm table.parquet", "libsvm scale rows", "libsvm train rows"])
def test_a_failure_of_standard_output_is_named(folder, capsys, line, buffering):
    with open("printed", "w", buffering) as printed, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", printed)
        printed.seek(2**20)
        with room_for(2**20):
            status = run(line)
    assert status == 1 and capsys.readouterr().err.endswith(f"error: standard output: {os.strerror(errno.EFBIG)}\n")


def test_libsvm_train_refuses_a_bad_destination_before_it_reads(folder, capsys):
    assert run("libsvm train absent no/model") == 1
    assert "no/model cannot be written" in capsys.readouterr().err
