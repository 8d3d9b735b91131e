"""`save` and `load`."""

import os
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from ..._core.arrays import Array
from ..._core.atomic import written_atomically
from .archive import ModelFileError, damaged, read_archive, write_archive
from .fields import FieldError
from .schema import describe, rebuild
from .values import ValueEncoder, decode


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file of JSON and arrays, which every later release can load.

    The file is replaced whole or not at all. It holds no code: a model with a callable kernel is refused, and a
    callback, a splitter or a scorer object is left out with a warning, and loads as that parameter's default.

    Parameters
    ----------
    model : fitted widemargin model, or a scikit-learn pipeline or wrapper that holds some
        scikit-learn's steps need the ``skops`` extra, and are sure to load only in the same version of scikit-learn.
    path : str or path
        Any name will do; ``.wm`` is the usual ending.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError(f"save takes the model first and the path second; got {model!r} as the model.")
    left_out: list[str] = []
    encoder = ValueEncoder(partial(describe, left_out=left_out))
    tree = encoder.encode_model(model)
    try:  # so that no file is written that cannot be loaded
        decode(tree, encoder.arrays, rebuild)
    except FieldError as fault:
        raise ValueError(f"Cannot save this {type(model).__name__}: its {fault}.") from None
    if left_out:
        warnings.warn(
            f"A model file holds no code, so this {type(model).__name__} is saved without its "
            f"{' and '.join(dict.fromkeys(left_out))}. The loaded model has the default there, and predicts the same.",
            UserWarning,
            stacklevel=2,
        )
    with written_atomically(os.fspath(path)) as file:
        write_archive(file, tree, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``widemargin train`` wrote. No code in the file is run.

    Returns
    -------
    model : fitted widemargin model, or the pipeline or wrapper that was saved
        It predicts bit for bit as the saved one did, explains, has its certificate, and can go on training.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a model, too large for its length, or from a newer release.
    """
    with open(os.fspath(path), "rb") as file:
        try:
            return _model_of(*read_archive(file))
        except ModelFileError as error:
            raise ValueError(f"Cannot load {os.fspath(path)!r}: {error}") from error.__cause__


def _model_of(tree: Any, arrays: Mapping[str, Array]) -> Any:
    if not (isinstance(tree, dict) and tree.get("$") == "model"):
        raise damaged("it holds no model")
    try:
        return decode(tree, arrays, rebuild)
    except ModelFileError:
        raise
    except FieldError as fault:
        raise damaged(f"its {fault}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise damaged(f"it holds a malformed value ({str(error)[:300].rstrip('.')!r})") from error
