"""Where a command's output goes: results to standard output or a file, and all else to standard error."""

import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from .._core.atomic import STANDARD_OUTPUT, descriptor_of, is_stream, naming
from .._core.progress import stderr_is_terminal
from .._core.text import printable
from .._tables.source import files_of

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def emit(as_json: bool, facts: dict[str, Any], text: str, written: str | None = None) -> None:
    """Users' words in `text` must have been through `printable`.

    If the file that the command has `written` is standard output, the summary goes to standard error to stay out of it.
    """
    with naming(STANDARD_OUTPUT):
        is_taken = written is not None and descriptor_of(written) == 1
        print(as_json_text(facts) if as_json else text, file=sys.stderr if is_taken else sys.stdout)


def as_json_text(value: Any) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def tell(kind: str, message: object) -> None:
    lines = (printable(line) for line in str(message).splitlines())
    if sys.stderr is not None:  # With file=None, `print` would write to standard output.
        print(f"{kind}: " + "\n  ".join(lines), file=sys.stderr)


@contextmanager
def progress(is_wanted: bool = True) -> Iterator[Callable[[str], object]]:
    """Yield a function that shows the current step, on a terminal only. The line is erased when the block ends."""
    if not (is_wanted and stderr_is_terminal()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting", total=None)
        yield lambda words: display.update(task, description=words, refresh=True)


def check_destination(output: str, *inputs: str | None) -> None:
    """For the -o of a command whose inputs may be folders or patterns."""
    check_writable(output, (file for given in filter(None, inputs) for file in files_of(given)), f"-o {output}")


def check_writable(output: str, input_files: Iterable[str], called: str | None = None) -> None:
    """Refuse an output that cannot be written before the work starts. `called` is its name in messages."""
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
