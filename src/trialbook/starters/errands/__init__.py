"""Everyday errands against small services that are sometimes down, graded on the state that is left."""
