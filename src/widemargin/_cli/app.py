"""The command's entry point, and the one place where failures become messages and exit codes."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from .evaluate import evaluate
from .explain import explain
from .libsvm import app as libsvm_app
from .output import tell
from .predict import predict
from .report import report
from .train import train

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(train)
app.command()(predict)
app.command()(evaluate)
app.command()(explain)
app.command()(report)
app.add_typer(libsvm_app, name="libsvm")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"widemargin {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    """Train, apply and explain support vector machines, from the files that you have."""


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal cannot show is no failure
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell("warning", message)
        try:
            # Typer would import pydantic to validate a group's absent --help, and double the time of `train --help`.
            app(arguments, prog_name="widemargin", default_map={"help": False, "libsvm": {"help": False}})
        except BrokenPipeError:
            # The reader has gone, and Python must not try to flush to it again on leaving.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except Exception as error:
            tell("error", _describe(error))
            sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
