"""The perceptron, in primal, dual and kernel form."""
