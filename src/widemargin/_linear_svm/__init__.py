"""The linear SVMs, solved in terms of w: their problem, solvers and certificate."""
