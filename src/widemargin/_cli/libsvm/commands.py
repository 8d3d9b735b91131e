"""`widemargin libsvm`: the flags of svm-train, svm-predict and svm-scale."""

import math
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..._core.monitor import before_next_compilation
from ..output import JsonFlag, check_writable

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Stand in for svm-train, svm-predict and svm-scale."
)
# `train` alone, for scripts such as LIBSVM's grid.py, which take the path of one executable.
train_app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Quiet = Annotated[bool, typer.Option("-q", help="Print nothing but warnings, errors and cross-validation's result.")]
_DATA = "LIBSVM text, which may end in .gz, .bz2 or .xz; - for standard input."
_TYPES = "0 C-SVC, 1 nu-SVC, 2 one-class SVM, 3 epsilon-SVR, 4 nu-SVR."
_KERNELS = "0 linear, 1 polynomial, 2 RBF, 3 sigmoid, 4 precomputed."


class _TrainCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """In `-w1 5`, the class is part of the flag's name. It becomes `-w '1 5'`."""
        words, joined = iter(args), []
        for word in words:
            joined += ["-w", f"{word[2:]} {next(words, '')}"] if word.startswith("-w") else [word]
        return super().parse_args(ctx, joined)


def _class_weights(given: list[str]) -> dict[float, float]:
    weights: dict[float, float] = {}
    for text in given:
        try:
            label, weight = map(float, text.split())
        except ValueError:
            raise ValueError(f"-w takes a class and its weight, as in -w1 5 or -w-1 0.5; got -w{text}.") from None
        _require(f"-w{label:g}", weight, 0 < weight < math.inf, "above 0")
        weights[label] = weights.get(label, 1.0) * weight
    return weights


def _require(flag: str, value: float, holds: bool, rule: str) -> None:
    if not holds:
        raise ValueError(f"{flag} must be a number {rule}; got {value:g}.")


@app.command(cls=_TrainCommand)
@train_app.command(cls=_TrainCommand)
def train(
    training_file: Annotated[str, typer.Argument(help=_DATA)],
    model_file: Annotated[str | None, typer.Argument(help="By default, the training file's name and .model.")] = None,
    svm_type: Annotated[int, typer.Option("-s", min=0, max=4, help=_TYPES)] = 0,
    kernel_type: Annotated[int, typer.Option("-t", min=0, max=4, help=_KERNELS)] = 2,
    degree: Annotated[int, typer.Option("-d", min=0, max=2**31 - 1, help="The polynomial's degree.")] = 3,
    gamma: Annotated[float, typer.Option("-g", help="The kernel's gamma; 0 for 1 / features.")] = 0,
    coef0: Annotated[float, typer.Option("-r", help="The constant in the polynomial and sigmoid kernels.")] = 0,
    cost: Annotated[float, typer.Option("-c", help="C, for C-SVC, epsilon-SVR and nu-SVR.")] = 1,
    nu: Annotated[float, typer.Option("-n", help="nu, for nu-SVC, the one-class SVM and nu-SVR.")] = 0.5,
    epsilon: Annotated[float, typer.Option("-p", help="The half-width of epsilon-SVR's tube.")] = 0.1,
    cache_size: Annotated[float, typer.Option("-m", help="Megabytes for kernel values.")] = 100,
    tol: Annotated[float, typer.Option("-e", help="The stopping tolerance.")] = 0.001,
    shrinking: Annotated[int, typer.Option("-h", min=0, max=1, help="Whether to shrink.")] = 1,
    probability: Annotated[int, typer.Option("-b", min=0, max=1, help="Whether to fit probabilities.")] = 0,
    weights: Annotated[
        list[str] | None, typer.Option("-w", metavar="", help="-wi WEIGHT multiplies C-SVC's C for class i: -w1 5.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option("-v", min=2, help="Cross-validate in so many folds; save nothing.")
    ] = None,
    quiet: Quiet = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a model, or cross-validate, as svm-train does."""
    _require("-g", gamma, 0 <= gamma < math.inf, "from 0 up")
    _require("-r", coef0, math.isfinite(coef0), "that is finite")
    _require("-c", cost, cost > 0 or svm_type in (1, 2), "above 0")
    _require("-n", nu, 0 < nu <= 1 or svm_type in (0, 3), "above 0 and at most 1")
    _require("-p", epsilon, 0 <= epsilon < math.inf or svm_type != 3, "from 0 up")
    _require("-m", cache_size, 0 < cache_size < math.inf, "above 0")
    _require("-e", tol, 0 < tol < math.inf, "above 0")
    numbers = (svm_type, kernel_type, degree, gamma, coef0, cost, nu, epsilon, cache_size, tol)
    if quiet:
        before_next_compilation(None)
    verbose = os.isatty(2) and not quiet and folds is None
    class_weights = _class_weights(weights or [])
    model_file = model_file or f"{'stdin' if training_file == '-' else Path(training_file).name}.model"
    if folds is None:
        check_writable(model_file, [training_file])
    from .fit import TrainFlags
    from .train import cross_validate, train_and_save

    flags = TrainFlags(*numbers, bool(shrinking), bool(probability), class_weights, verbose)
    if folds is None:
        train_and_save(training_file, model_file, flags, quiet, as_json)
    else:
        cross_validate(training_file, flags, folds, quiet, as_json)


@app.command()
def predict(
    test_file: Annotated[str, typer.Argument(help=_DATA)],
    model_file: Annotated[str, typer.Argument(help="A model from svm-train or `widemargin libsvm train`.")],
    output_file: Annotated[str, typer.Argument(help="Where the predictions go, one to a line.")],
    probability: Annotated[int, typer.Option("-b", min=0, max=1, help="Whether to give probabilities.")] = 0,
    quiet: Annotated[bool, typer.Option("-q", help="Print nothing but warnings and errors.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Predict and score, as svm-predict does."""
    check_writable(output_file, [test_file, model_file])
    if quiet:
        before_next_compilation(None)
    from .predict import predict_file

    predict_file(test_file, model_file, output_file, bool(probability), quiet, as_json)


@app.command()
def scale(
    data_file: Annotated[str, typer.Argument(help=_DATA)],
    lower: Annotated[float, typer.Option("-l", help="The features' lower limit.")] = -1,
    upper: Annotated[float, typer.Option("-u", help="The features' upper limit.")] = 1,
    label_limits: Annotated[
        tuple[float, float] | None, typer.Option("-y", metavar="LOWER UPPER", help="Scale the labels too.")
    ] = None,
    save: Annotated[str | None, typer.Option("-s", metavar="FILE", help="Save the ranges.")] = None,
    restore: Annotated[str | None, typer.Option("-r", metavar="FILE", help="Use saved ranges and limits.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the rows with each feature scaled to a range, as svm-scale does."""
    for flag, (low, high) in {"-l and -u": (lower, upper), "-y": label_limits or (0, 1)}.items():
        if not -math.inf < low < high < math.inf:
            raise ValueError(f"{flag} must give a finite lower limit below the upper one; got {low:g} and {high:g}.")
    if save and restore:
        raise ValueError("Give -s to save the training file's ranges, or -r to use them on another file, not both.")
    if save:
        check_writable(save, [data_file], f"-s {save}")
    from .scale import scale_file

    scale_file(data_file, (lower, upper), label_limits, save, restore, as_json)
