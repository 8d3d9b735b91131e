"""Train on the handwritten digits that ship with scikit-learn, and print the score and the certificate."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from widemargin import SVC, certify

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = SVC(C=10).fit(X, y)

print(f"Accuracy on {len(y_test)} unseen digits: {model.score(X_test, y_test):.3f}")
print(model.certificate_)
print("Recomputed independently:", certify(model, X, y).status)
