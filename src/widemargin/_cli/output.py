"""What commands print: results on standard output, and everything else on standard error."""

import json
import math
import sys
from typing import Annotated, Any

import typer

from .._core.atomic import STANDARD_OUTPUT, descriptor_of, naming
from .._core.text import printable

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
    if sys.stderr is not None:  # or `print` would put the message among the results
        print(f"{kind}: " + "\n  ".join(lines), file=sys.stderr)
