"""The certificate, from multipliers and float64 scores."""
