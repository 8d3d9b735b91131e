"""Where the pickles of earlier releases find their classes.

A pickle names each class by the module that it was in. A module that has gone is made up here when it is imported.
So a pickled class may be renamed only together with its module.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PREFIX = "widemargin."
_NEW_NAMES = {
    "_certificates.certificate.Certificate": "_core.certificate.Certificate",
    "_gram.expansion.Expansion": "_models.decision_function.Expansion",
    "_estimators.parameters.InvalidParameterError": "_estimators.validation.InvalidParameterError",
    "_estimators.nu_svc.NuSVC": "_estimators.svc.NuSVC",
    "_inspection.explain.explain": "_inspection.explanation.explain",
    "_io.model_file.load": "_formats.wm.file.load",
    "_io.model_file.save": "_formats.wm.file.save",
    "_problems.perceptron.Clock": "_perceptron.problem.UpdateTotals",
    "_problems.perceptron.Running": "_perceptron.problem.RunningSums",
    "_solvers.watch.Progress": "_core.monitor.Progress",
    "_training.kernel_perceptron.KernelStream": "_perceptron.fit.KernelStream",
    "_training.linear_perceptron.LinearStream": "_perceptron.fit.LinearStream",
    "_training.machine.Machine": "_models.decision_function.DecisionFunction",
    "_training.trace.State": "_perceptron.trace.State",
    "_training.trace.Trace": "_perceptron.trace.Trace",
    "kernels._builtin.Cosine": "kernels.Cosine",
    "kernels._builtin.Laplacian": "kernels.Laplacian",
    "kernels._builtin.Linear": "kernels.Linear",
    "kernels._builtin.Polynomial": "kernels.Polynomial",
    "kernels._builtin.RBF": "kernels.RBF",
    "kernels._builtin.Sigmoid": "kernels.Sigmoid",
    "kernels._builtin.Kernel": "kernels._base.Kernel",
    "plot._animation.animate": "plot._updates.animate",
    "qp._check.check": "qp._solve.check",
}
_NEW_ATTRIBUTES = {"_machine": "_decision"}


def _moved(module: str, name: str) -> Any:
    new_name = _NEW_NAMES.get(f"{module.removeprefix(_PREFIX)}.{name}")
    if new_name is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    new_module, _, name = new_name.rpartition(".")
    return getattr(import_module(_PREFIX + new_module), name)


class _OldModuleImporter:
    """Python asks it last, so it answers only for modules that no longer exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_old = name.startswith(_PREFIX) and any(f"{_PREFIX}{old}".startswith(f"{name}.") for old in _NEW_NAMES)
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_moved, module.__name__)


def current_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled estimator's attributes, under the names that they have today."""
    return {_NEW_ATTRIBUTES.get(name, name): value for name, value in state.items()}


def find_old_modules() -> None:
    sys.meta_path.append(_OldModuleImporter())
