"""Grid searches: SVCCV against GridSearchCV, and what sharing kernel values gains on wide rows."""

from argparse import Namespace
from functools import partial

import numpy as np
from sklearn import svm
from sklearn.model_selection import GridSearchCV

import widemargin

from .cases import load
from .measure import heading, row, timed, times

_WIDE_ROWS = 3000


def run(options: Namespace) -> dict[str, float]:
    narrow, wide = load(options.data, "svmguide1", "range"), load(options.data, "mnist")
    Cs, gammas = 2.0 ** np.arange(-5, 16, 2), 2.0 ** np.arange(-15, 4, 2)
    few_Cs, few_gammas = [0.25, 1, 4, 16, 64], [0.0025, 0.005, 0.01, 0.02]
    contests = {
        "svmguide1, 11 x 10 grid": (
            (narrow.X, narrow.y, narrow.X_test, narrow.y_test),
            widemargin.SVCCV(Cs=Cs, gammas=gammas, cache_size=2000),
            {"scikit-learn's": GridSearchCV(svm.SVC(cache_size=2000), {"C": Cs, "gamma": gammas}, n_jobs=2)},
        ),
        f"mnist-parity, {_WIDE_ROWS:,} rows, 5 x 4 grid": (
            (wide.X[:_WIDE_ROWS], wide.y[:_WIDE_ROWS] % 2, wide.X_test, wide.y_test % 2),
            widemargin.SVCCV(Cs=few_Cs, gammas=few_gammas, cache_size=2000),
            {"our": GridSearchCV(widemargin.SVC(cache_size=2000), {"C": few_Cs, "gamma": few_gammas}, n_jobs=2)},
        ),
    }
    results = {}
    heading("Five-fold searches", "Case", "Search", "Seconds", "Over SVCCV's", "Best score", "Test score")
    for case, ((X, y, X_test, y_test), ours, peers) in contests.items():
        searches = {"`SVCCV`": ours} | {f"`GridSearchCV(n_jobs=2)` on {whose} `SVC`": s for whose, s in peers.items()}
        for name, search in searches.items():
            search.fit(X[::10], y[::10])
            seconds = results[f"{case}: {name}"] = timed(partial(search.fit, X, y))[0]
            scores = (f"{score:.4f}" for score in (search.best_score_, search.score(X_test, y_test)))
            row(case, name, seconds, times(seconds / results[f"{case}: `SVCCV`"]), *scores)
    return results
