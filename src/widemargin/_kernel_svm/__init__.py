"""The kernel SVMs: their one dual problem, its solver and its certificate."""
