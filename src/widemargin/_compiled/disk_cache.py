"""A disk cache of compiled code, in which a damaged file or a race can only cause a cache miss.

Numba's own cache has an index and numbered files, which two first runs can pair wrongly, and no checksum. Here each
signature is one file, named after its key, with a checksum that covers the key too.
"""

import hashlib
import os
import pickle
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from .._core.monitor import announce_compilation
from .fingerprints import digest, function_digest, source_digest

# Read at import, since the files may be upgraded under a running process.
_SOURCE_DIGEST = source_digest()
_FOLDER_PREFIX = "widemargin-"
# Several environments may share one source tree, and must not evict each other at every run.
_FOLDERS_KEPT = 4
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class DiskCache(NullCache):
    """What a Numba dispatcher asks before it compiles a signature, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in _readable_folders():
            if payload := _read(folder / name):
                return CompileResult._rebuild(context, *pickle.loads(payload))
        announce_compilation()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        folder = _writable_folder()
        # After an edit, a module that was imported late may hold other code than the folder's name stands for.
        if folder and _serialiser().check_cachable(result) and source_digest() == _SOURCE_DIGEST:
            with suppress(OSError):
                _remove_stale(folder)
            with suppress(OSError):
                _write(folder / self._file_name(signature, result.codegen), dumps(_serialiser().reduce(result)))

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = digest(function_digest(self._function), signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK)
        return f"{self._function.__name__.strip('<>')}-{key}.nbc"


@cache
def _serialiser() -> Any:
    """It also finds a writable folder: under NUMBA_CACHE_DIR, beside this file, or in the user's cache."""
    return CompileResultCacheImpl(_checksum)


def _folder_in(locator: Any) -> Path:
    """One folder holds all the code of this source, as these versions compile it."""
    versions = (sys.version_info[:2], getattr(sys, "abiflags", ""), numba.__version__, llvmlite.__version__)
    return Path(locator.get_cache_path()) / f"{_FOLDER_PREFIX}{digest(_SOURCE_DIGEST, versions, np.__version__)}"


@cache
def _readable_folders() -> list[Path]:
    """NUMBA_CACHE_DIR is read even if it cannot be written, as in a container's image."""
    # Numba tries that folder's class first, and has renamed it.
    locator = CompileResultCacheImpl._locator_classes[0](_checksum, _checksum.__code__.co_filename)
    named = _folder_in(locator) if numba.config.CACHE_DIR else None
    return [folder for folder in dict.fromkeys([named, _writable_folder()]) if folder]


@cache
def _writable_folder() -> Path | None:
    try:
        folder = _folder_in(_serialiser().locator)
    except RuntimeError:  # no writable folder
        return None
    with suppress(OSError):
        os.utime(folder)  # so that it counts as recently used
    return folder


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{uuid4().hex}.part")
    try:
        unfinished.write_bytes(_checksum(path, payload) + payload)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _remove_stale(current: Path) -> None:
    """Remove the folders that were used longest ago, and the files that release 0.1.0 leaves after an upgrade."""
    others = sorted(set(current.parent.glob(f"{_FOLDER_PREFIX}*")) - {current}, key=os.path.getmtime, reverse=True)
    for folder in others[_FOLDERS_KEPT - 1 :]:
        shutil.rmtree(folder, ignore_errors=True)
    for path in current.parent.glob(f"*_{'[0-9a-f]' * 8}-*.nb[ic]"):
        path.unlink(missing_ok=True)
