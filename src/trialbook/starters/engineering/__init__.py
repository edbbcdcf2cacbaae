"""Design problems with coupled requirements, safety gates, a cost and a proven lower bound on it."""
