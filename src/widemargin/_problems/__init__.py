"""The one dual problem, and each formulation's translation to it."""
