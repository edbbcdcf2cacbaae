"""Presets for agent harnesses: how each is started, and how its events are read."""
