"""Measure widemargin against its peers, and print the tables of docs/benchmarks.md."""

import argparse
import json
import os
import platform
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from .cases import CASES
from .kernel import ENTRANTS

SUITES = (
    "kernel",
    "small",
    "linear",
    "overheads",
    "answers",
    "perceptron",
    "tuning",
    "warm_start",
    "accuracy",
    "exact_answers",
    "shapley",
    "intervals",
    "command",
    "low_rank",
    "cluster",
    "onnx_runtime",
)


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    versions = []
    for package in ("widemargin", "scikit-learn", "scikit-learn-intelex", "catboost", "shap", "numba", "numpy"):
        try:
            versions.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            versions.append(f"no {package}")
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {', '.join(versions)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the folder of data sets")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--cases", nargs="+", choices=CASES, help="for the kernel and warm_start suites")
    parser.add_argument("--entrants", nargs="+", choices=ENTRANTS, default=ENTRANTS, help="for the kernel suite")
    parser.add_argument("--only", metavar="TEXT", help="small, tuning, accuracy, intervals: cases with this text")
    parser.add_argument(
        "--splits", type=int, default=3, metavar="N", help="for the accuracy suite: splits of each table"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the measurements here")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")
    results = {"machine": describe_machine()}
    print(results["machine"])
    for suite in options.suites:
        results[suite] = import_module(f".{suite}", __package__).run(options)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
