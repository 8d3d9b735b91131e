"""From validated data to a model: split into binary problems, solve, calibrate."""
