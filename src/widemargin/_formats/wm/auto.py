"""The schema of AutoSVC and AutoSVR: their preparation and warps, and the model that they fitted."""

from typing import Any

import numpy as np

from ..._auto.columns import feature_owners
from ..._auto.svc import AutoSVC
from ..._auto.svr import AutoSVR
from ..._auto.warps import Warps
from ..._estimators.svc import SVC
from ..._estimators.svr import SVR
from ..._prepare.preparation import preparation_from_state
from .fields import COLUMNS, SchemaPart, Sizes, floats, group, instance, optional, require
from .prepared import built_from, read_preparation, require_matching
from .searches import OUT_OF_FOLD, RESIDUALS

_WARPS = group(knots=floats("warps", "knots"), values=floats("warps", "knots"))


def _take(model: Any) -> dict[str, Any]:
    return {"preparation": model._preparation.to_state(), "warps": model._warps and dict(vars(model._warps))}


def _restore(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    model._preparation = built_from(extras["preparation"], preparation_from_state)
    require_matching(model._preparation, model.best_estimator_)
    model._warps = warps = extras["warps"] and Warps(**extras["warps"])
    owners = feature_owners(model._preparation, model)
    require(((owners >= 0) & (owners < model.n_features_in_)).all(), "preparation names a column that the model lacks")
    if warps is not None:
        require(sizes["warps"] == len(owners) and sizes["knots"], "warps are not one for each feature")
        require((np.diff(warps.knots) >= 0).all(), "warps have knots out of order")


def _parts(refitted: type) -> tuple[SchemaPart, ...]:
    attributes = {"best_estimator_": instance(refitted), "best_score_": instance(float)}
    extras = {"preparation": read_preparation, "warps": optional(_WARPS)}
    return COLUMNS, OUT_OF_FOLD, SchemaPart(attributes, extras, _take, _restore)


AUTO_KINDS = {"AutoSVC": (AutoSVC, _parts(SVC)), "AutoSVR": (AutoSVR, (*_parts(SVR), RESIDUALS))}
