"""A kernel is where you say what you know about the data: here, that one column repeats. Writes custom_kernel.png.

The rows are made up. A reading is "high" if its level is above a curve that repeats every 24 hours. The
models train on two days, and are tested on the two days after.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from widemargin import SVC, kernels, plot


def nearby(X, Z):
    """A kernel takes two tables, and returns how alike each row of one is to each row of the other."""
    widths = [5.4, 1]  # over a few hours, these make it agree with the daily kernel
    return kernels.RBF(sigma=1)(np.asarray(X) / widths, np.asarray(Z) / widths)


def daily(X, Z):
    """Hours that are whole days apart count as equal. A product of kernels is a kernel, so the fit stays convex."""
    X, Z = np.asarray(X), np.asarray(Z)
    same_time_of_day = np.exp(-(np.sin(np.pi * (X[:, :1] - Z[:, 0]) / 24) ** 2))
    return same_time_of_day * kernels.RBF(sigma=1)(X[:, 1:], Z[:, 1:])


random = np.random.default_rng(0)
X = pd.DataFrame({"hour": random.uniform(0, 96, 400), "level": random.uniform(-2, 2, 400)})
y = np.where(X["level"] > np.sin(2 * np.pi * X["hour"] / 24), "high", "low")
is_past = X["hour"] < 48

figure, panels = plt.subplots(2, figsize=(9, 7), layout="constrained")
for ax, (name, kernel) in zip(panels, {"RBF kernel": nearby, "Daily kernel": daily}.items(), strict=True):
    model = SVC(kernel=kernel, C=10).fit(X[is_past], y[is_past])
    summary = f"{name}: {model.score(X[~is_past], y[~is_past]):.0%} right after hour 48"
    print(f"{summary} ({model.certificate_.status}, {len(model.support_)} support vectors)")
    plot.decision_boundary(model, X, y, ax=ax).set_title(summary)
    ax.axvline(48, color="black", linestyle="dotted")

figure.savefig("custom_kernel.png")
print("Wrote custom_kernel.png")
