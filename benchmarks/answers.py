"""LIBSVM's known answers on the data of Hsu, Chang and Lin's practical guide. A wrong one fails the run."""

from argparse import Namespace

import numpy as np

from widemargin import SVC

from .cases import load
from .measure import heading, row

# Data, scaling, parameters, and LIBSVM 3.24's figures.
_KNOWN = [
    ("heart_scale", None, {}, {"right": 234, "dual": 100.877, "rho": 0.424, "vectors": 132, "bound": 107}),
    ("svmguide1", None, {}, {"right": 2677, "dual": 1061.529}),
    ("svmguide1", "range", {}, {"right": 3846}),
    ("svmguide1", "range", {"C": 2, "gamma": 2}, {"right": 3875}),
    ("svmguide3", None, {}, {"right": 1}),
    ("svmguide3", "range", {}, {"right": 5}),
    ("svmguide3", "range", {"C": 128, "gamma": 0.125}, {"right": 36}),
]


def run(options: Namespace) -> dict[str, bool]:
    heading("LIBSVM's figures", "Data", "Figure", "LIBSVM", "widemargin")
    results = {}
    for name, scaling, parameters, known in _KNOWN:
        data = load(options.data, name, scaling)
        model = SVC(**{"gamma": "auto", **parameters}).fit(data.X, data.y)
        # LIBSVM stopped at tol, so a row that scores within tol of zero may have fallen either way.
        is_clear = np.abs(model.decision_function(data.X_test)) > model.tol
        surely_right = int((model.predict(data.X_test) == data.y_test)[is_clear].sum())
        found = {
            "right": int((model.predict(data.X_test) == data.y_test).sum()),
            "dual": model.certificate_.dual,
            "rho": -model.intercept_[0],
            "vectors": len(model.support_),
            "bound": int((np.abs(model.dual_coef_) == model.C).sum()),
        }
        title = ", ".join([name, "scaled" if scaling else "raw", *(f"{k}={v}" for k, v in parameters.items())])
        for figure, expected in known.items():
            row(title, figure, str(expected), f"{found[figure]:.7g}")
            # The figures are quoted to three decimals, from a solver that stopped at tol=0.001.
            agrees = abs(found[figure] - expected) <= 1e-3
            if figure == "right":
                agrees = surely_right <= expected <= surely_right + np.count_nonzero(~is_clear)
            results[f"{title}: {figure}"] = bool(agrees)
    if wrong := [name for name, agrees in results.items() if not agrees]:
        raise SystemExit(f"These differ from LIBSVM's: {wrong}")
    return results
