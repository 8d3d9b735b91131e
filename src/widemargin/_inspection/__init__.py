"""`certify`, `diagnose` and `explain`, which examine a fitted model."""
