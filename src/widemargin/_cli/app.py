"""The command's entry point, and the one place where failures become messages and exit codes."""

import io
import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from .._core.atomic import STANDARD_OUTPUT, is_out_of_room, naming
from .._core.monitor import before_next_compilation
from .evaluate import evaluate
from .explain import explain
from .export import export
from .libsvm.commands import app as libsvm_app
from .libsvm.commands import train_app
from .output import emit, tell
from .predict import predict
from .report import report
from .run import run
from .train import train
from .train_help import TrainCommand

# Typer would import pydantic to validate a group's absent --help, and double the time of `train --help`.
_ABSENT_HELP = {"help": False, "libsvm": {"help": False}}

_COMPILING = "Compiling for this machine, which takes several seconds. The code is kept for later runs."

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(cls=TrainCommand)(train)
app.command()(predict)
app.command()(evaluate)
app.command()(explain)
app.command()(report)
app.command()(export)
# Flags after the script are the script's.
app.command(context_settings={"allow_interspersed_args": False})(run)
app.add_typer(libsvm_app, name="libsvm")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        emit(False, {}, f"widemargin {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    """Train, apply and explain support vector machines, from the files that you have."""


def main(arguments: Sequence[str] | None = None) -> None:
    _run(app, "widemargin", arguments)


def svm_train(arguments: Sequence[str] | None = None) -> None:
    _run(train_app, "widemargin-svm-train", arguments)


def _run(command: typer.Typer, name: str, arguments: Sequence[str] | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal cannot show is no failure
    before_next_compilation(lambda: tell("note", _COMPILING))
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell("warning", message)
        try:
            try:
                # On Windows, Typer would expand *, ~ and %NAME% in every argument, column names included.
                command(arguments, prog_name=name, default_map=_ABSENT_HELP, windows_expand_args=False)
            finally:
                before_next_compilation(None)
                _flush_output()
        except BrokenPipeError:
            sys.exit(1)  # The reading end of the pipe has closed, as `head` does.
        except Exception as error:
            tell("error", _describe(error))
            sys.exit(1)


def _flush_output() -> None:
    """Left to Python's exit, a failure to write the last lines would be a traceback that names no file."""
    if sys.stdout is None:
        return
    try:
        with naming(STANDARD_OUTPUT):
            sys.stdout.flush()
    except OSError:
        # Python must not try again on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and is_out_of_room(error):
        # Every other file that is written names its own errors.
        return f"A temporary file in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with more room."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
