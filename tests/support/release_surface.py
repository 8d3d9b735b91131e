"""Every public name, argument and flag, as JSON in which a compatible change only adds keys."""

import inspect
import warnings

import numpy as np
import typer
from release_outputs import attributes, public_names
from sklearn.base import is_regressor
from stored_models import FRAME, THREE, TWO, VALUES, X

import widemargin as wm
from widemargin._cli.app import app

_REQUIRED = "required"


def exported():
    modules = (wm, wm.kernels, wm.qp, wm.plot)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def _arguments(function):
    found = {}
    for position, (name, one) in enumerate(inspect.signature(function).parameters.items()):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            found["*" if one.kind is one.VAR_POSITIONAL else "**"] = {}
        elif name != "self":
            found[name] = {"default": _REQUIRED if one.default is one.empty else repr(one.default)}
            if one.kind is not one.POSITIONAL_ONLY:
                found[name]["keyword"] = True
            if one.kind is not one.KEYWORD_ONLY:
                found[name]["position"] = position
    return {"arguments": found}


def _members(owner):
    """A method is listed with its arguments, unless those come from Python or from scikit-learn's routing."""
    found = {}
    for name in public_names(owner):
        member = getattr(owner if inspect.isclass(owner) else type(owner), name, None)
        is_method = inspect.isfunction(member) and not name.endswith("_request")
        found[name] = _arguments(member) if is_method else {}
    return found


def _fitted_attributes(estimator):
    with warnings.catch_warnings(action="ignore"):  # Perceptrons run out of passes.
        estimator.fit(FRAME, VALUES if is_regressor(estimator) else THREE)
    return {name: {} for name in attributes(estimator) if name.endswith("_")}


def _results(command_model):
    """One of each object that a public call returns. They go by their role, since their classes are private."""
    history = []
    model = wm.SVC(callback=history.append).fit(X, TWO)
    perceptron = wm.KernelPerceptron(trace=True).fit(X, TWO)
    diagnosis, explanations = wm.diagnose(model, X, TWO), wm.explain(model, X[:1])
    solution = wm.qp.solve(np.eye(2), [1, 1])
    return {
        "certificate": model.certificate_,
        "certify's result": wm.certify(model, X, TWO),
        "progress": history[0],
        "explanations": explanations,
        "explanation": explanations[0],
        "diagnosis": diagnosis,
        "diagnosis.kkt": diagnosis.kkt,
        "perceptron's diagnosis": wm.diagnose(perceptron, X, TWO),
        "trace": perceptron.trace_,
        "replayed state": perceptron.trace_.replay(),
        "qp result": solution,
        "qp result.kkt": solution.kkt,
        "command's model": command_model,
        "command's model.target": command_model.target,
        "command's model.tuning": command_model.tuning,
    }


def _commands(command, path):
    found, position = {}, 0
    for one in command.params:
        facts = {"default": _REQUIRED if one.required else repr(one.default), "values": one.nargs}
        if one.param_type_name == "argument":
            found[f"argument {position}"] = facts
            position += 1
        else:
            facts |= {"values": 0} if one.is_flag else {}
            facts |= {"repeatable": True} if one.multiple else {}
            found |= dict.fromkeys([*one.opts, *one.secondary_opts], facts)
    yield path, {"arguments": found}
    for name, below in getattr(command, "commands", {}).items():
        yield from _commands(below, f"{path} {name}")


def surface(command_model):
    """`command_model` is a loaded model of ``widemargin train --tune``."""
    found = {"widemargin.__version__": {}} if hasattr(wm, "__version__") else {}
    for name, value in exported().items():
        found[name] = _arguments(value) if callable(value) else {}
        if inspect.isclass(value):
            instance = value()
            members = _members(instance) | _members(value)
            members |= _fitted_attributes(instance) if hasattr(value, "fit") else {}
            found[f"{name}'s members"] = members
    found |= {role: _members(result) for role, result in _results(command_model).items()}
    return found | dict(_commands(typer.main.get_command(app), "$ widemargin"))


def new_demands(found, pinned, where=""):
    """Each required argument that a program written against `pinned` does not give."""
    for name, value in found.items():
        if name in pinned and isinstance(value, dict):
            yield from new_demands(value, pinned[name], f"{where}/{name}")
        elif where.endswith("/arguments") and value.get("default") == _REQUIRED:
            yield f"{where}/{name} is new and required"
