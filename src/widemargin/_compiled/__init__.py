"""Loops compiled by Numba. Each releases the GIL and returns within a bounded time, so that Ctrl-C is answered."""
