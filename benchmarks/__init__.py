"""The benchmark command: `python -m benchmarks --data DIR`."""
