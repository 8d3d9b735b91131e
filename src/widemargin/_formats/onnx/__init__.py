"""Export to ONNX: standard operators, in float64."""
