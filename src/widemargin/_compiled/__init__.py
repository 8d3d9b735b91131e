"""Numba loops: arrays in, numbers out. Each runs for a bounded stretch and releases the GIL."""
