"""Our own model file, which docs/saving.md describes."""
