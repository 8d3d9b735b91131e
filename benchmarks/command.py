"""The `widemargin` command as a user runs it: its scores on real tables, and how it scales with a file's size."""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .measure import heading, in_fresh_process, peak_megabytes, reset_peak_memory, row, timed, times

# Each table's flags, and the score of a hand-built scikit-learn pipeline where there is one.
TABLES = {
    "penguins.csv": (["--target", "species"], 0.99),
    "titanic.csv": (["--target", "Survived"], 0.82),
    "sms_spam.csv": (["--target", "type"], 0.98),
    "housing.csv": (["--target", "median_house_value"], 0.76),
    "bank.csv": (["--target", "Subscribed"], None),
    "winequality-red.csv": (["--target", "quality"], None),
    "horse-colic.csv": (["--target", "24", "--no-header"], None),
    "real-estate.xlsx": (["--target", "8"], None),
}
_ROWS = (30_000, 300_000)
_WIDE_SHAPE = (120, 10_000)


def command(*arguments: Any) -> dict[str, Any]:
    from widemargin._cli.app import app

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app([*map(str, arguments), "--json"], standalone_mode=False)
    return json.loads(printed.getvalue())


def five_fold_accuracy(path: Path, flags: list[str], target: str, folder: Path) -> float:
    """Each fold is a file of its own, so the command decides everything afresh."""
    from sklearn.model_selection import StratifiedKFold

    from widemargin._tables.reader import read_table

    written, scores = read_table(path).cells, []
    cells = pd.DataFrame({name: written[name] for name in written})
    train, test = folder / "train.csv", folder / "test.csv"
    for fitted, scored in StratifiedKFold(5, shuffle=True, random_state=0).split(cells, cells[target]):
        cells.iloc[fitted].to_csv(train, index=False)
        cells.iloc[scored].to_csv(test, index=False)
        scores.append(command("train", train, *flags, "--test", test, "-o", folder / "fold.wm")["score"])
    return statistics.mean(scores)


def tables(data: Path, folder: Path) -> dict[str, Any]:
    heading("Tables, given only the target", "Table", "Task", "Held-out quarter", "5-fold", "Baseline", "Seconds")
    command("train", data / "tables/penguins.csv", "--target", "species", "-o", folder / "warm.wm")
    results = {}
    for name, (flags, baseline) in TABLES.items():
        path, started = data / "tables" / name, time.perf_counter()
        facts = command("train", path, *flags, "-o", folder / f"{path.stem}.wm")
        seconds, has_folds = time.perf_counter() - started, baseline and facts["task"] == "classification"
        folded = five_fold_accuracy(path, flags, facts["target"], folder) if has_folds else None
        results[name] = {"score": facts["score"], "five_fold": folded, "baseline": baseline, "seconds": seconds}
        held_out = f"{'R^2 ' * (facts['metric'] == 'r2')}{facts['score']:.3f}"
        row(name, facts["task"], held_out, f"{folded:.3f}" if folded else "-", baseline or "-", seconds)
    return results


def raw_guide(data: Path, folder: Path) -> dict[str, Any]:
    heading("Raw svmguide1", "Flags", "Accuracy on its test file", "Seconds")
    train, test, results = *(data / f"svmguide1.{part}.libsvm.xz" for part in ("train", "test")), {}
    for flags in ([], ["--tune"]):
        started = time.perf_counter()
        score = command("train", train, "--test", test, "-o", folder / "guide.wm", *flags)["score"]
        results[name := " ".join(flags) or "none"] = {"score": score, "seconds": time.perf_counter() - started}
        row(name, f"{score:.2%}", results[name]["seconds"])
    return results


def _predict_long_file(model: Path, short: Path, long: Path) -> dict[str, float]:
    from widemargin._tables.reader import read_table

    command("predict", model, short, "-o", long.with_suffix(".out"))
    reset_peak_memory()
    started = time.perf_counter()
    command("predict", model, long, "-o", long.with_suffix(".out"))
    predicted, peak = time.perf_counter(), peak_megabytes()
    read_table(long)
    return {"read": time.perf_counter() - predicted, "predict": predicted - started, "megabytes": peak}


def scaling(data: Path, folder: Path) -> dict[str, Any]:
    heading("Ten times the rows (bank.csv, resampled)", "Rows", "Read, seconds", "`predict`, seconds", "Its peak MB")
    source, results = data / "tables/bank.csv", {}
    header, *lines = source.read_text().splitlines(keepends=True)
    for count in _ROWS:
        path = folder / f"long{count}.csv"
        path.write_text(header + "".join(lines[k] for k in np.random.default_rng(0).integers(len(lines), size=count)))
        results[str(count)] = in_fresh_process(_predict_long_file, folder / "bank.wm", source, path)
        row(f"{count:,}", *results[str(count)].values())
    short, long = results.values()
    row("ratio", *(times(long[name] / short[name]) for name in short))
    return results


def _wide_frames() -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    labels = random.choice(["tumour", "normal"], _WIDE_SHAPE[0])
    levels = pd.DataFrame(random.normal(size=_WIDE_SHAPE) + 0.3 * (labels == "tumour")[:, None]).add_prefix("gene")
    mixed = levels.round(6).mask(random.random(_WIDE_SHAPE) < 0.02)
    for place in (0, 3000, 7000):
        mixed.insert(place, f"site{place}", random.choice(["north", "south", "west"], len(labels)))
    frames = {
        "17 digits": levels,
        "3 decimals": levels.round(3),
        "counts": np.exp(levels + 5).astype(int),
        "6 decimals, 2% gaps, 3 text columns": mixed,
    }
    return {name: frame.assign(kind=labels) for name, frame in frames.items()}


def _cpu_seconds(work: Callable[..., Any], *arguments: Any) -> float:
    """The least of three runs."""
    seconds = []
    for _ in range(3):
        started = time.process_time()
        work(*arguments)
        seconds.append(time.process_time() - started)
    return min(seconds)


def wide(data: Path, folder: Path) -> dict[str, Any]:
    from widemargin._tables.reader import read_table

    title = "{:,} rows of {:,} numeric columns, in CPU seconds".format(*_WIDE_SHAPE)
    heading(title, "Cells", "`pandas.read_csv`", "Read", "Ours over pandas'", "`train`", "`predict`", "`evaluate`")
    path, model, results = folder / "wide.csv", folder / "wide.wm", {}
    for name, frame in _wide_frames().items():
        frame.to_csv(path, index=False)
        results[name] = {
            "pandas": _cpu_seconds(pd.read_csv, path),
            "read": _cpu_seconds(read_table, path),
            "train": _cpu_seconds(command, "train", path, "--target", "kind", "-o", model),
            "predict": _cpu_seconds(command, "predict", model, path, "-o", folder / "wide.out"),
            "evaluate": _cpu_seconds(command, "evaluate", model, path),
        }
        theirs, ours, *commands = results[name].values()
        row(name, theirs, ours, times(ours / theirs), *commands)
    return results


def start_up() -> dict[str, float]:
    heading("Start-up", "Command", "Seconds")
    results = {}
    for flags in ("--help", "train --help"):
        line = [sys.executable, "-m", "widemargin", *flags.split()]
        results[flags] = timed(lambda line=line: subprocess.run(line, capture_output=True, check=True))[0]
        row(f"`widemargin {flags}`", results[flags])
    return results


def run(options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        parts = {part.__name__: part(options.data, Path(name)) for part in (tables, raw_guide, scaling, wide)}
    return parts | {"start_up": start_up()}
