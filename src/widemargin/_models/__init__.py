"""Fitted kernel models: support vectors, their coefficients, and the scoring of new rows."""
