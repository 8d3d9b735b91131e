"""The container of a model file: a zip of one JSON document and the .npy arrays that it names.

Every size that a file claims is checked against the file's own length before memory is set aside for it.
"""

import io
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from ..._core.arrays import MEGABYTE, Array
from ..._core.version import __version__

FORMAT, FORMAT_VERSION = "widemargin-model", 4
ARRAY_KINDS = "biufMmSU"
_DOCUMENT = "model.json"
# We write no compression, but someone may zip the members again.
_MOST_UNPACKING_RATIO, _ALWAYS_ALLOWED = 10, 16 * MEGABYTE
# What the readers of zip, JSON and .npy raise on bad bytes. RuntimeError covers encryption and too deep a nesting.
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError),
)
_FOREIGN = "it is not a widemargin model. Give a file written by widemargin.save or by `widemargin train`."


class ModelFileError(ValueError):
    """Its message says why a file is not loaded, and follows the file's name."""


def damaged(cause: object) -> ModelFileError:
    return ModelFileError(f"it is damaged: {cause}. Copy the file again, or save the model anew.")


def needs_newer_release(cause: str) -> ModelFileError:
    return ModelFileError(f"it needs a newer widemargin: {cause}. Upgrade widemargin.")


def write_archive(file: IO[bytes], model: Any, arrays: Mapping[str, Array]) -> None:
    """Members carry no time, so that one model always gives the same bytes."""
    document = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__, "model": model}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(file: IO[bytes]) -> tuple[Any, dict[str, Array]]:
    """The document's model, still encoded, and the arrays by name."""
    start = file.read(4)
    if not start:
        raise ModelFileError("it is empty. Save the model anew.")
    if not b"PK\x03\x04".startswith(start):
        raise ModelFileError(_FOREIGN)
    if not file.seekable():
        file = io.BytesIO(start + file.read())
    length = file.seek(0, io.SEEK_END)
    with _reading("it is truncated, or its table of contents is broken"):
        archive = zipfile.ZipFile(file)
    with archive:
        if _DOCUMENT not in archive.namelist():
            raise ModelFileError(_FOREIGN)
        _check_unpacked_size(archive.infolist(), length)
        with _reading(f"{_DOCUMENT} cannot be read"), archive.open(_DOCUMENT) as member:
            document = json.loads(member.read(archive.getinfo(_DOCUMENT).file_size))
        _check_version(document)
        members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        return document.get("model"), {info.filename: _read_array(archive, info) for info in members}


@contextmanager
def _reading(fault: str) -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except _UNREADABLE as error:
        raise damaged(fault) from error


def _check_unpacked_size(members: list[zipfile.ZipInfo], length: int) -> None:
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in members):
        raise ModelFileError("its members are compressed by a method other than deflate. Zip them again with `zip -0`.")
    total, limit = sum(info.file_size for info in members), max(_ALWAYS_ALLOWED, _MOST_UNPACKING_RATIO * length)
    if total > limit:
        raise ModelFileError(
            f"its {length:,} bytes claim to unpack to {total:,}, past the limit of {limit:,}. "
            "If you trust the file, zip its members again without compression (`zip -0`)."
        )


def _check_version(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(_FOREIGN)
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise damaged("it has no format version")
    if version > FORMAT_VERSION:
        raise needs_newer_release(f"its format version is {version}, and this release reads up to {FORMAT_VERSION}")


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    name = f"the array {info.filename[:80]!r}"
    with _reading(f"{name} cannot be read"), archive.open(info) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise damaged(f"{name} is not in version 1.0 of the .npy format")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise damaged(f"{name} holds neither numbers, dates nor text")
        held = info.file_size - member.tell()
        if math.prod(shape) * dtype.itemsize != held or not all(0 <= size < 2**31 for size in shape if not held):
            raise damaged(f"{name} claims the shape {shape}, but holds {held:,} bytes")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    array = array.astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "U" and array.ravel().view(np.uint32).max(initial=0) > 0x10FFFF:
        raise damaged(f"{name} is not Unicode")
    return array
