"""Python imports this at start-up under `widemargin run`, in the script's process and in each of its workers.

It puts our estimators in `sklearn.svm` when that is imported. scikit-learn's private modules keep its own classes,
so that its pickles still load.
"""

import os
import sys
import warnings
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import Any

_NAMES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR", "l1_min_c")


def _replace_estimators(module: Any) -> None:
    if find_spec("widemargin") is None:  # the script has started another environment's Python
        warnings.warn(f"{sys.executable} lacks widemargin, so it uses scikit-learn's own SVMs.", stacklevel=1)
        return

    # Looked up on first use, since widemargin may itself be what is importing scikit-learn.
    def look_up(name: str) -> Any:
        if name not in _NAMES:
            raise AttributeError(f"module 'sklearn.svm' has no attribute {name!r}")
        return getattr(import_module("widemargin"), name)

    for name in _NAMES:
        vars(module).pop(name, None)
    module.__getattr__, module.__dir__ = look_up, lambda: sorted({*vars(module), *_NAMES})


class _SvmFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path, target) if name == "sklearn.svm" else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_replace(module: Any) -> None:
                execute(module)
                _replace_estimators(module)

            spec.loader.exec_module = execute_and_replace
        return spec


def _run_hidden_sitecustomize() -> None:
    """Leave the path as plain Python has it, and run the environment's own file of this name."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        if find_spec(__name__) is not None:
            import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _SvmFinder)
    _run_hidden_sitecustomize()
