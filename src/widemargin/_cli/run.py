"""`widemargin run`: start Python on a script, with `startup/sitecustomize.py` on its path."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

_STARTUP = Path(__file__).with_name("startup")


def run(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python script that uses sklearn.svm.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's own.")] = None,
) -> None:
    """Run a script with our estimators in place of sklearn.svm's."""
    # Worker processes inherit the environment, however they are started.
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, "--", script, *(arguments or [])], {**os.environ, "PYTHONPATH": path}
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    # Windows cannot replace a process. Its Ctrl-C reaches both, and is the script's to handle.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command, env=environment))
