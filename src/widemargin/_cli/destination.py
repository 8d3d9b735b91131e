"""Find out before the work, not after it, that its result has nowhere to go."""

import os
import tempfile
from pathlib import Path

from .._io.table_files import files_of


def check_destination(output: str, *inputs: str | None) -> None:
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise ValueError(f"-o {output} is a folder. Name a file.")
    if path.exists() and not path.is_file():
        return  # a pipe or a device
    for source in (file for given in filter(None, inputs) for file in files_of(given)):
        if path.exists() and _is_same(path, source):
            raise ValueError(f"-o {output} would overwrite an input of this command. Choose another name.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"-o {output} is read-only. Choose another name.")
    folder = path.resolve().parent
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"-o {output} cannot be written in the folder {folder}: {error.strerror}.") from None


def _is_same(path: Path, source: str) -> bool:
    try:
        return os.path.samestat(path.stat(), os.stat(0 if source == "-" else source))
    except OSError:
        return False
