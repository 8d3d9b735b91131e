"""From a folder, a pattern, a path or a pipe, compressed or not, to files that can be read twice.

`--help` imports this module, so it must not import NumPy.
"""

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from .._core.atomic import is_out_of_room
from .options import FREE_UNPACKED_BYTES, MAX_UNPACKING_RATIO

_TABLE_ENDING = re.compile(r"\.(csv|tsv|arff|parquet|pq|part)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def files_of(source: str | os.PathLike[str]) -> list[str]:
    """The source itself, unless it is a folder or a pattern. Numbers in names count as numbers: part2, part10."""
    source = os.fspath(source)
    if os.path.isdir(source):
        # Names that start with _ or . hold a writer's metadata, as _SUCCESS does.
        inside = glob.glob("**", root_dir=source, recursive=True)
        wanted = (name for name in inside if not any(part.startswith("_") for part in Path(name).parts))
        found = [os.path.join(source, name) for name in wanted if _TABLE_ENDING.search(name)]
    elif not os.path.lexists(source) and re.search(r"[*?[]", source):
        found = glob.glob(source, recursive=True)
    else:
        return [source]
    if not (found := [path for path in found if os.path.isfile(path) and os.path.getsize(path)]):
        if os.path.isdir(source):
            raise ValueError(f"{source} has no CSV, TSV, ARFF or Parquet file.")
        raise ValueError(f"No file matches {source}.")
    return sorted(found, key=lambda path: [int(p) if k % 2 else p for k, p in enumerate(re.split("([0-9]+)", path))])


def notes_on_files(files: Sequence[str]) -> list[str]:
    if len(files) == 1:
        return []
    notes = [f"Read {len(files):,} files as one table, from {files[0]!r} on. Lines count on from file to file."]
    if keys := re.findall(r"([^/\\=]+)=[^/\\]*[/\\]", os.path.relpath(files[0], os.path.commonpath(files))):
        notes.append(f"Folder names are not read as columns, so {keys[0]!r} counts only if the files hold it.")
    return notes


# How to open each compressed format, by its file ending, and the bytes that such a file starts with.
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MAGIC = {".gz": rb"\x1f\x8b", ".bz2": rb"BZh[1-9]1AY", ".xz": rb"\xfd7zXZ\0"}
DECOMPRESSION_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error)
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


@contextmanager
def unpacked(source: str | os.PathLike[str]) -> Iterator[tuple[IO[bytes], str]]:
    """The content, and whether it is "xlsx", "parquet" or "text". Its first bytes decide: a pipe has no name."""
    with ExitStack() as stack:
        is_input = os.fspath(source) == "-"
        file: IO[bytes] = sys.stdin.buffer if is_input else stack.enter_context(open(source, "rb"))
        if is_input or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        packed_size = file.seek(0, os.SEEK_END)
        try:
            if packed := _packed_content(file, stack):
                file = stack.enter_context(tempfile.TemporaryFile())
                while piece := packed.read(1 << 20):
                    file.write(piece)
                    check_unpacked_size(file.tell(), packed_size)
            kind = _container(file, packed_size)
        except (*DECOMPRESSION_ERRORS, RuntimeError, zipfile.BadZipFile) as error:
            if isinstance(error, OSError) and is_out_of_room(error):
                raise
            raise ValueError(f"it cannot be unpacked, so it may be damaged or cut short ({error}).") from error
        file.seek(0)
        yield file, kind


def check_unpacked_size(size: int, packed_size: int) -> None:
    if size > max(FREE_UNPACKED_BYTES, MAX_UNPACKING_RATIO * packed_size):
        raise ValueError(
            f"it unpacks to more than {MAX_UNPACKING_RATIO} times its size and more than "
            f"{FREE_UNPACKED_BYTES >> 20} MiB, which is the limit. If that is right, give it as plain CSV."
        )


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def _packed_content(file: IO[bytes], stack: ExitStack) -> IO[bytes] | None:
    start = _start(file)
    for ending, magic in _MAGIC.items():
        if re.match(magic, start):
            return stack.enter_context(OPENERS[ending](file, "rb"))
    if not start.startswith(_ZIP):
        return None
    archive = stack.enter_context(zipfile.ZipFile(file))
    names = archive.namelist()
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None  # It is an office document.
    # macOS adds hidden files to every archive.
    names = [name for name in names if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")]
    if names and all(name.endswith(".npy") for name in names):
        raise ValueError("these are NumPy arrays. Fit them from Python, or save them as CSV or Parquet.")
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files, not one: {names[:5]}. Unpack the one that you mean.")
    return stack.enter_context(archive.open(names[0]))


def _container(file: IO[bytes], packed_size: int) -> str:
    start = _start(file)
    if start.startswith(_OLD_OFFICE):
        raise ValueError("it is an old (.xls) or password-protected workbook. Save it as plain .xlsx or as CSV.")
    if start.startswith(_ZIP):
        with zipfile.ZipFile(file) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), packed_size)
        return "xlsx"
    return "parquet" if start.startswith(b"PAR1\x15") else "text"


@contextmanager
def failing_as(kind: str) -> Iterator[None]:
    """Turn any error of the workbook or Parquet library into one message, and hide its warnings about styles."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind}, so it may be damaged or of another kind ({error}).") from error
