"""The flags that settle how a table file is read, declared once for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from .._tables.options import TableOptions

_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "format": (str | None, "FORMAT", "csv, tsv, xlsx, parquet, arff or libsvm. By default the content decides."),
    "delimiter": (str | None, "CHARACTER", "What separates cells: a character, 'tab' or 'space'."),
    "decimal": (str | None, "MARK", "The decimal mark: '.' or ','."),
    "encoding": (str | None, "NAME", "The text encoding, such as cp1251 or shift_jis."),
    "no_header": (bool, None, "The file has no column names: they become 'column 1' and so on."),
    "header_row": (int | None, "LINE", "The line that holds the column names."),
    "skip_line": (list[int] | None, "LINE", "A line to leave out. Repeatable."),
    "pad_rows": (bool, None, "Short rows lack their last cells, which count as missing."),
    "no_quotes": (bool, None, "Quotation marks are ordinary characters."),
    "sheet": (str | None, "SHEET", "The sheet of a workbook, by name or number."),
    "date_order": (str | None, "ORDER", "How to read 01/02/03: dmy, mdy or ymd."),
    "missing": (list[str] | None, "WORD", "One more word that means a missing value. Repeatable."),
    "not_missing": (list[str] | None, "WORD", "A word, such as NA, that is a real value here. Repeatable."),
    "text_column": (list[str] | None, "COLUMN", "Read this column as text. Repeatable."),
    "number_column": (list[str] | None, "COLUMN", "Read this column as numbers. Repeatable."),
    "shift_features": (int | None, "N", "Add 1, -1 or 0 to each feature index of new LIBSVM text, to match training."),
}
TABLE_FLAGS = tuple("--" + name.replace("_", "-") for name in _FLAGS)


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's parameter `table_options: TableOptions` to Typer as one flag for each field."""
    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "table_options"]
    for name, (kind, metavar, text) in _FLAGS.items():
        option = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=text)
        default = False if kind is bool else None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
        )

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
        command(**arguments, table_options=TableOptions(**given))

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
