"""The record of a scikit-learn pipeline or wrapper: our steps in our own format, and the rest as skops's tree."""

from collections.abc import Callable
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..._estimators.base import Estimator
from ..nested import package_of, replaced
from .archive import ModelFileError
from .fields import FieldError, count, instance, read_fields, require
from .skops_tree import UntrustedError, from_tree, to_tree
from .values import UnstorableError

_EXTRAS = {"sklearn_version": instance(str), "tree": instance(dict), "arrays": instance(list), "parts": instance(list)}


def _is_ours(value: Any) -> bool:
    return isinstance(value, Estimator) or package_of(value) == "widemargin"


def _is_stored_by_us(value: Any) -> bool:
    """Besides our own objects, those whose indices we check, and tables such as a vocabulary.

    skops takes a node for each entry of a table, and reads a key of False as True.
    """
    if isinstance(value, range):  # in the tree, a few bytes could stand for any number of items
        return True
    if type(value) is dict:
        return bool(value) and all(isinstance(item, str | Real | np.bool_ | None) for item in (*value, *value.values()))
    # A user's SimpleNamespace would be taken for a part's place, so the encoder is left to refuse it.
    return _is_ours(value) or sp.issparse(value) or isinstance(value, np.random.RandomState | SimpleNamespace)


def wrapper_extras(model: Any, describe_unfitted: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    taken: list[Any] = []

    def take_out(value: Any) -> Any:
        if not _is_stored_by_us(value):
            return value
        taken.append(value)
        return SimpleNamespace(part=len(taken) - 1)

    rest, name = replaced(model, take_out), f"{type(model).__module__}.{type(model).__qualname__}"
    if not any(map(_is_ours, taken)):
        raise UnstorableError(f"Cannot save a {name} that holds no widemargin model. Use skops or joblib.")
    check_is_fitted(model)
    try:
        tree, arrays = to_tree(rest)
    except UntrustedError as error:
        raise UnstorableError(
            f"Cannot save this {type(model).__name__}: it holds {error}, and a model file holds no code. "
            "Use scikit-learn's own steps and NumPy's ufuncs, or store the model with joblib."
        ) from None
    parts = [
        describe_unfitted(part) if isinstance(part, Estimator) and not part.__sklearn_is_fitted__() else {"value": part}
        for part in taken
    ]
    return {"sklearn_version": sklearn.__version__, "tree": tree, "arrays": arrays, "parts": parts}


def rebuild_wrapper(extras: Any, rebuild_unfitted: Callable[..., Any]) -> Any:
    found = read_fields(_EXTRAS, extras, {})
    parts = [part["value"] if "value" in part else rebuild_unfitted(**part) for part in found["parts"]]

    def put_back(value: Any) -> Any:
        if not isinstance(value, SimpleNamespace):
            return value
        return parts[read_fields({"part": count(most=len(parts) - 1)}, vars(value), {})["part"]]

    model = replaced(_built(found), put_back)
    require(isinstance(model, BaseEstimator) and package_of(model) == "sklearn", "tree holds no scikit-learn estimator")
    return model


def _built(found: dict[str, Any]) -> Any:
    version = found["sklearn_version"][:40]
    advice = (
        "Save the model anew."
        if version == sklearn.__version__
        else f"It was saved with scikit-learn {version!r}, and this is {sklearn.__version__}: install that version."
    )
    try:
        return from_tree(found["tree"], found["arrays"])
    except UntrustedError as error:
        raise ModelFileError(f"it names {str(error)[:300]!r}, which is not among the trusted types. {advice}") from None
    except FieldError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ModuleNotFoundError) as error:
        raise ModelFileError(f"its scikit-learn steps cannot be built ({str(error)[:300]!r}). {advice}") from error
