"""Kernel values in blocks, and their products with coefficients."""
