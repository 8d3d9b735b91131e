"""`to_sklearn`: our models as scikit-learn's own."""
