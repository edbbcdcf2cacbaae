"""Runs Harbor task folders, each trial in an environment of its own."""
