"""`to_onnx`, which needs no optional package until it is called."""

from importlib.util import find_spec
from typing import Any

from sklearn.pipeline import Pipeline

from ..._estimators.base import Estimator


def to_onnx(model: Any) -> Any:
    """The model as a graph of standard ONNX operators in float64. Needs ``pip install 'widemargin[onnx]'``.

    Parameters
    ----------
    model : fitted widemargin model
        An estimator, a model that ``widemargin train`` made, or a pipeline or search that ends in an estimator.

    Returns
    -------
    graph : onnx.ModelProto
        Its input is ``X``, or one for each column of a table. Its outputs are ``prediction`` and, where the model
        has them, ``scores`` and ``probabilities``.

    Raises
    ------
    ValueError
        For a Python or precomputed kernel, a column of free text, or a model of more than 2 GB.
    """
    while not isinstance(model, Estimator) and hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    _require("onnx")
    if isinstance(model, Pipeline):
        _require("skl2onnx")
        from .pipelines import pipeline_model

        return pipeline_model(model)
    from .standalone import standalone_model

    return standalone_model(model)


def _require(package: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"Export to ONNX needs the package {package}. Run: pip install 'widemargin[onnx]'")
