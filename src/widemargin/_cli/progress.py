"""What a command is busy with, shown on a terminal and nowhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._core.progress import stderr_is_terminal


@contextmanager
def progress(is_wanted: bool = True) -> Iterator[Callable[[str], object]]:
    """A function that takes the words to show. They go once the block ends."""
    if not (is_wanted and stderr_is_terminal()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting", total=None)
        yield lambda words: display.update(task, description=words, refresh=True)
