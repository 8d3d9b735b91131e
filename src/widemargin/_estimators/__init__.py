"""The scikit-learn classes: validate, train, expose attributes, warn."""
