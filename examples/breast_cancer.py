"""Which past cases decided one diagnosis? Writes breast_cancer.png.

The data is the Wisconsin diagnostic set of Wolberg, Street and Mangasarian, which ships with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, diagnose, explain, plot

data = load_breast_cancer(as_frame=True)
diagnoses = data.target_names[data.target]
X, X_new, y, y_new = train_test_split(data.data, diagnoses, stratify=diagnoses, random_state=0)

model = make_pipeline(StandardScaler(), SVC()).fit(X, y)
print(f"Accuracy on {len(y_new)} unseen cases: {model.score(X_new, y_new):.3f}\n")
print(diagnose(model, X, y))

closest = np.abs(model.decision_function(X_new)).argmin()
case = X_new.iloc[[closest]]
why = explain(model, case, top=8)[0]
print(f"\nThe closest call is case {case.index[0]}, which was in fact {y_new[closest]}.")
print(why)

# An explanation's rows are positions in the training data, so look them up with iloc.
columns = ["mean radius", "mean texture", "worst concave points"]
past = X.iloc[why.rows][columns].assign(row=why.rows, diagnosis=why.labels, vote=why.contributions.round(3))
print(f"\nIts measurements:\n{case[columns].rename_axis('case')}")
print(f"\nThose of the past cases that counted most:\n{past.rename_axis('case').to_string()}")

plot.explanation(why).figure.savefig("breast_cancer.png")
print("\nWrote breast_cancer.png")
