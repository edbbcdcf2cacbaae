"""Verdicts by models and by people, on trials that a book holds."""
