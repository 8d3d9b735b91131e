"""The help of `widemargin train`: its options in groups, and examples."""

from typing import Any

from typer.core import TyperCommand

from .table_flags import TABLE_FLAGS

_GROUPS = {
    "Common options": ("--target", "--output", "--model", "--tune", "--metric", "--json", "--help"),
    "Rare classes": ("--positive", "--min-recall", "--min-precision", "--balanced", "--probability"),
    "Splitting and weighting the rows": ("--group", "--time", "--weight", "--test", "--holdout", "--seed"),
    "The target and the columns": (
        "--ignore",
        "--number",
        "--category",
        "--date",
        "--text",
        "--task",
        "--exact-labels",
    ),
    "The model's parameters": ("--kernel", "-C", "--gamma", "--rank", "--set", "--tune-rows"),
    "Many rows": ("--workers", "--scheduler"),
    "Reading the file": TABLE_FLAGS,
}
_EXAMPLES = {
    "Fit, score and save a model": "penguins.csv --target species -o penguins.wm",
    "Tune for the least mean error": "houses.csv --target price --tune --metric mae -o m.wm",
    "Find 80% of a rare class": "bank.csv --target bought --positive yes \\\n    --min-recall 0.8 -o m.wm",
    "Score on patients that were not fitted": "visits.csv --target ill --group patient -o m.wm",
    "Fit the past and score the future": "sales.csv --target units --time day -o m.wm",
}
_WIDEST_FLAG = 24


class TrainCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {own.opts[0]: own.get_help_record(ctx) for own in self.get_params(ctx)}
        sections = {title: [records.pop(flag) for flag in flags] for title, flags in _GROUPS.items()}
        for title, lines in ({"Arguments": list(records.values())} | sections).items():
            with formatter.section(title):
                formatter.write_dl(lines, col_max=_WIDEST_FLAG)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            examples = (f"  # {purpose}\n  widemargin train {line}\n" for purpose, line in _EXAMPLES.items())
            formatter.write("\n".join(examples))
