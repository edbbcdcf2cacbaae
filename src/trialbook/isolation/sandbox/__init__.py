"""Confines the programs that an agent runs."""
