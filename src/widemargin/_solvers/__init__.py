"""Optimisation algorithms, one to a file."""
