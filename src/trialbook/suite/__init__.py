"""Reads and checks suite files."""
