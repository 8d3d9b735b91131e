"""No line separates two concentric circles, but an RBF kernel does. Writes circles.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

from widemargin import SVC, KernelPerceptron, Perceptron, diagnose, plot

X, is_inner = make_circles(150, noise=0.08, factor=0.45, random_state=0)
y = np.where(is_inner, "inner", "outer")

# One pass is enough here, since diagnose solves for separability and does not wait for the perceptron.
one_pass = Perceptron().partial_fit(X, y, classes=["inner", "outer"])
print("Can a line separate the circles?", "Yes" if diagnose(one_pass, X, y).separable else "No")

models = {
    "Linear SVM": SVC(kernel="linear"),
    "RBF perceptron": KernelPerceptron(kernel="rbf"),
    "RBF SVM": SVC(kernel="rbf"),
}
figure, panels = plt.subplots(1, 3, figsize=(13, 5.2), layout="constrained")
for ax, (name, model) in zip(panels, models.items(), strict=True):
    model.fit(X, y)
    summary = f"{name}: {model.score(X, y):.0%} right"
    print(f"{summary}, with a vote for {len(model.support_)} of {len(X)} rows")
    plot.decision_boundary(model, X, y, ax=ax).set(title=summary, aspect="equal")

figure.savefig("circles.png")
print("Wrote circles.png")
