"""What a fit leaves: support vectors, their coefficients, and the scoring of new rows."""
