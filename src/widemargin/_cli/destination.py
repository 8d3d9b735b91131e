"""Find out before the work, not after it, that its result has nowhere to go."""

import os
import tempfile
from collections.abc import Iterable

from .._core.atomic import is_stream
from .._tables.files import files_of


def check_destination(output: str, *inputs: str | None) -> None:
    """For the -o of a command whose inputs may be folders or patterns."""
    check_writable(output, (file for given in filter(None, inputs) for file in files_of(given)), f"-o {output}")


def check_writable(output: str, input_files: Iterable[str], called: str | None = None) -> None:
    called = called or output
    if os.path.isdir(output) or output.endswith(("/", os.sep)) or not output:
        raise ValueError(f"{called} is a folder. Name a file.")
    if os.path.isfile(output) and any(_is_same(output, source) for source in input_files):
        raise ValueError(f"{called} would overwrite an input of this command. Choose another name.")
    if is_stream(output):
        return
    if os.path.exists(output) and not os.access(output, os.W_OK):
        raise ValueError(f"{called} is read-only. Choose another name.")
    folder = os.path.dirname(os.path.realpath(output))
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"{called} cannot be written in the folder {folder}: {error.strerror}.") from None


def _is_same(path: str, source: str) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.stat(0 if source == "-" else source))
    except OSError:
        return False
