"""AutoSVC and AutoSVR: one SVM that prepares a table and chooses its own kernel."""
